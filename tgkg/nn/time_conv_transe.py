"""The decoder of RPC."""

import torch
from torch import Tensor

from tgkg.nn.conv_transe import ConvTransE


class TimeConvTransE(torch.nn.Module):
    """:class:`ConvTransE` on a subject, a relation and the two vectors of :class:`Time2Vec`.

    RPC passes the tanh of its entity states, both as subjects and as candidates.

    Args:
        channels: The width of all vectors.
        kernels: The number of kernels.
        kernel_size: Their width. Each spans all four rows.
        dropout: The rate on the stack, the maps and the result.
    """

    def __init__(self, channels: int, kernels: int = 50, kernel_size: int = 3, dropout: float = 0.2) -> None:
        super().__init__()
        self.decoder = ConvTransE(channels, 4, kernels, kernel_size, dropout)

    def reset_parameters(self) -> None:
        """Draws all weights anew."""
        self.decoder.reset_parameters()

    def forward(
        self, subject: Tensor, relation: Tensor, time: Tensor, candidates: Tensor, mask: Tensor | None = None
    ) -> Tensor:
        """The scores ``[queries, candidates]``.

        Args:
            subject: ``[queries, channels]``.
            relation: ``[queries, channels]``.
            time: ``[queries, 2, channels]``, or ``[2, channels]`` if the queries share their time.
            candidates: ``[candidates, channels]``.
            mask: False for the queries that are padding, which batch normalisation then leaves out.
        """
        stack = torch.cat([subject[:, None], relation[:, None], time.expand(len(subject), -1, -1)], 1)
        return self.decoder(stack, candidates, mask)
