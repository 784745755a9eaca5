"""The convolutional decoder."""

import torch
from torch import Tensor
from torch.nn import Parameter, functional

from tgkg.nn.bit_dropout import BitDropout
from tgkg.nn.masked_batch_norm import MaskedBatchNorm
from tgkg.nn.products import VaryingLinear, linear, with_spare_rows


class ConvTransE(torch.nn.Module):
    """Scores candidates against a stack of vectors, such as a subject's and a relation's.

    Kernels slide along the stack, a linear layer turns their maps into one vector, and a candidate's
    score is its dot product with that vector.

    Args:
        channels: The width of all vectors.
        rows: The vectors in a stack.
        kernels: The number of kernels.
        kernel_size: Their width.
        dropout: The rate on the stack, the maps and the result.
    """

    def __init__(
        self, channels: int, rows: int = 2, kernels: int = 50, kernel_size: int = 3, dropout: float = 0.2
    ) -> None:
        super().__init__()
        self.kernel = Parameter(torch.empty(kernels, rows, kernel_size))
        self.lin = VaryingLinear(kernels * channels, channels)
        self.stack_norm, self.map_norm, self.out_norm = map(MaskedBatchNorm, (rows, kernels, channels))
        self.dropout = BitDropout(dropout)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws all weights anew."""
        bound = self.kernel[0].numel() ** -0.5
        torch.nn.init.uniform_(self.kernel, -bound, bound)
        for part in (self.lin, self.stack_norm, self.map_norm, self.out_norm):
            part.reset_parameters()

    def convolve(self, stack: Tensor) -> Tensor:
        """``conv1d`` with "same" padding, as one batched matrix product."""
        size = self.kernel.size(2)
        queries, _, width = stack.shape
        if torch.is_autocast_enabled("cpu") and not torch.compiler.is_compiling():
            stack = with_spare_rows(stack)  # oneDNN keeps a large kernel for each size
        padded = functional.pad(stack, ((size - 1) // 2, size // 2))
        patches = torch.stack([padded[:, :, shift : shift + width] for shift in range(size)], 2)
        patches = patches.flatten(1, 2)  # [queries, rows * size, channels]
        kernels = self.kernel.flatten(1).expand(len(stack), -1, -1)  # [queries, kernels, rows * size]
        return torch.bmm(kernels, patches)[:queries]

    def forward(self, stack: Tensor, candidates: Tensor, mask: Tensor | None = None) -> Tensor:
        """The scores ``[queries, candidates]``, in the weights' precision.

        Args:
            stack: ``[queries, rows, channels]``.
            candidates: ``[candidates, channels]``.
            mask: False for the queries that are padding, which batch normalisation then leaves out.
        """
        stack = self.dropout(self.stack_norm(stack, mask))
        maps = self.map_norm(self.convolve(stack), mask).relu()  # [queries, kernels, channels]
        query = self.lin(self.dropout(maps).flatten(1))  # [queries, channels]
        query = self.out_norm(self.dropout(query), mask).relu()
        return linear(query, candidates, varying=True).to(self.kernel.dtype)
