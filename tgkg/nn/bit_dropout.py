"""Dropout that is quick on a CPU."""

import math

import numpy as np
import torch
from torch import Tensor

_VALUES = 2**16  # of one draw
_DRAWS_PER_NUMBER = 4


class BitDropout(torch.nn.Dropout):
    """:class:`~torch.nn.Dropout` that, on a CPU, decides four entries with each random number.

    Drawing numbers one at a time is most of the cost there. The rate is rounded down to a multiple of 2⁻¹⁶.
    """

    def forward(self, input: Tensor) -> Tensor:
        """``input`` with entries zeroed at random and the rest scaled up, when training."""
        if torch.compiler.is_compiling() or not (self.training and input.is_cpu and 0 < self.p < 1):
            return super().forward(input)
        # NumPy's generator is several times as fast. Torch's seeds it, so torch.manual_seed still decides.
        generator = np.random.SFC64(int(torch.randint(2**62, ())))
        bits = generator.random_raw(math.ceil(input.numel() / _DRAWS_PER_NUMBER))
        draws = torch.from_numpy(bits.view(np.int16))[: input.numel()].view(input.shape)
        kept = draws.ge_(int(self.p * _VALUES) - _VALUES // 2)  # draws are signed
        return input * kept.to(input.dtype).div_(1 - self.p)
