"""Matrix products by a CPU's fastest kernels."""

import torch
import torch.nn.functional as F
from torch import Tensor

from tgkg.torch_private import reshaped

# Below these, preparing the operands costs more than it saves.
_FEWEST_ROWS = 64
_LEAST_WORK = 2**24

# torch multiplies float32 with MKL, which leaves an AMD processor's AVX-512 unused. oneDNN uses it.
_PREFER_ONEDNN = (
    torch.backends.mkldnn.is_available()
    and torch.backends.cpu.get_cpu_capability() == "AVX512"
    and "AMD" in str(torch.cpu.get_capabilities().get("cpu_name"))
)


def rounded_up(size: int) -> int:
    """``size``, raised by less than an eighth to one of eight sizes in each doubling."""
    unit = 1 << max(size.bit_length() - 4, 0)
    return -(-size // unit) * unit


def with_spare_rows(x: Tensor) -> Tensor:
    """``x`` with rows of zeros, up to a :func:`rounded_up` number."""
    spare = rounded_up(len(x)) - len(x)
    return torch.cat([x, x.new_zeros(spare, *x.shape[1:])]) if spare else x


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, varying: bool = False) -> Tensor:
    """:func:`torch.nn.functional.linear`, through oneDNN where that is faster.

    oneDNN, which also serves bfloat16, builds and keeps a kernel for each size. If the number of rows is
    ``varying`` from call to call, they are padded so that few are needed.
    """
    if torch.compiler.is_compiling() or not (x.is_cpu and x.dim() == 2):
        return F.linear(x, weight, bias)
    rows = len(x)
    lowered = torch.is_autocast_enabled("cpu")
    large = rows >= _FEWEST_ROWS and rows * weight.numel() >= _LEAST_WORK
    if not (lowered or (_PREFER_ONEDNN and large and x.dtype == torch.float32)):
        return F.linear(x, weight, bias)
    x = with_spare_rows(x) if varying else x
    if lowered:
        out = F.linear(x, weight, bias)
    else:
        # Only convolutions reach oneDNN in float32. Dilation changes nothing for a kernel of one cell,
        # but keeps torch from handing it back to MKL when there is one thread.
        image = x.contiguous().view(1, 1, *x.shape).permute(0, 3, 1, 2)  # [1, channels, 1, rows]
        out = F.conv2d(image, weight.reshape(*weight.shape, 1, 1), bias, dilation=2)
        out = reshaped(out.permute(0, 2, 3, 1), len(x), len(weight))
    return out if len(out) == rows else out[:rows]


class Linear(torch.nn.Linear):
    """:class:`torch.nn.Linear` through :func:`linear`."""

    varying = False

    def forward(self, input: Tensor) -> Tensor:
        """The linear map of ``input``."""
        return linear(input, self.weight, self.bias, self.varying)


class VaryingLinear(Linear):
    """:class:`Linear` for a number of rows that changes from call to call."""

    varying = True
