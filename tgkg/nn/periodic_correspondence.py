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
        self.top, self.similarity = top, similarity

    def choose(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """The positions of the chosen ``states`` and their similarities, most similar first."""
        readout = states.mean(1)
        earlier, latest = readout[:-1], readout[-1:]
        if self.similarity == "cosine":
            scores = functional.cosine_similarity(earlier, latest)
        else:
            scores = 1 / (1 + torch.linalg.vector_norm(earlier - latest, _NORMS[self.similarity], dim=1))
        weight, position = scores.topk(min(self.top, len(earlier)))
        return position, weight

    def forward(self, states: Tensor) -> Tensor:
        """``[rows, channels]`` from ``states`` of ``[steps, rows, channels]``, oldest first."""
        position, weight = self.choose(states)
        return (states.index_select(0, position) * weight[:, None, None]).sum(0)

    def extra_repr(self) -> str:
        """The arguments."""
        return f"top={self.top}, similarity={self.similarity!r}"
