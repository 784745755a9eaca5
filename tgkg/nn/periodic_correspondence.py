"""RPC's periodic correspondence unit."""

import torch
from torch import Tensor
from torch.nn import functional

from tgkg.errors import require_choice

_NORMS = {"euclidean": 2, "manhattan": 1}


class PeriodicCorrespondence(torch.nn.Module):
    """The periodic correspondence unit (PCU) of RPC: the earlier states that are most like the latest.

    A state is read out as its mean row. The result is the sum of the chosen states, each times its
    similarity to the latest, and is zero if there is no earlier state. The layer has no weights.

    Args:
        top: The most states to choose.
        similarity: ``"cosine"``, or 1 / (1 + distance) with ``"euclidean"`` or ``"manhattan"``.
    """

    def __init__(self, top: int = 2, similarity: str = "cosine") -> None:
        super().__init__()
        require_choice("similarity", similarity, ["cosine", *_NORMS])
        self.top = top
        self.similarity = similarity

    def choose(self, states: Tensor, row_weight: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The positions of the chosen ``states`` and their similarities, most similar first."""
        readout = (
            states.mean(1) if row_weight is None else (states * row_weight[:, None]).sum(1) / row_weight.sum()
        )
        earlier, latest = readout[:-1], readout[-1:]  # [steps - 1, channels] and [1, channels]
        if self.similarity == "cosine":
            scores = functional.cosine_similarity(earlier, latest)
        else:
            scores = 1 / (1 + torch.linalg.vector_norm(earlier - latest, _NORMS[self.similarity], dim=1))
        weight, position = scores.topk(min(self.top, len(earlier)))
        return position, weight

    def forward(self, states: Tensor, row_weight: Tensor | None = None) -> Tensor:
        """``[rows, channels]`` from ``states`` of ``[steps, rows, channels]``, oldest first.

        If the rows are a sample, ``row_weight`` gives the number that each stands for.
        """
        position, weight = self.choose(states, row_weight)
        return (states.index_select(0, position) * weight[:, None, None]).sum(0)

    def extra_repr(self) -> str:
        """The arguments."""
        return f"top={self.top}, similarity={self.similarity!r}"
