"""Sparse parts of the matrix of queries and candidates."""

from typing import NamedTuple

import torch
from torch import Tensor

from tgkg.data.index import matches


class Cells(NamedTuple):
    """Some cells of the matrix of queries and candidates: ``values[row]`` stands at ``(query, column)``."""

    query: Tensor  # [cells], in order
    column: Tensor  # [cells]
    row: Tensor  # [cells]
    values: Tensor  # [rows, width]: cells may share a row

    def bounds(self, edges: Tensor) -> Tensor:
        """``[parts, 4]``: the range of cells, and that of rows, for the queries between ``edges``."""
        cells = torch.searchsorted(self.query, edges)
        part = torch.searchsorted(edges, self.query, right=True) - 1  # [cells]
        low, high = (
            torch.zeros_like(cells[1:]).scatter_reduce_(0, part, row, way, include_self=False)
            for row, way in ((self.row, "amin"), (self.row + 1, "amax"))
        )
        return torch.stack([cells[:-1], cells[1:], low, high], dim=1)

    def part(self, first_query: int, start: int, stop: int, low: int, high: int) -> "Cells":
        """The cells within some :meth:`bounds`, numbered anew."""
        cells = slice(start, stop)
        return Cells(
            self.query[cells] - first_query, self.column[cells], self.row[cells] - low, self.values[low:high]
        )


class Columns:
    """The candidates of a batch: the ``chosen`` entities, or all."""

    def __init__(self, chosen: Tensor | None, num_entities: int) -> None:
        self.chosen = chosen
        self._column = None
        if chosen is not None and len(chosen) < num_entities:
            self._column = chosen.new_full((num_entities,), -1)
            self._column[chosen] = torch.arange(len(chosen), device=chosen.device)

    def of(self, entity: Tensor) -> Tensor:
        """Each entity's column, or -1."""
        return entity if self._column is None else self._column.index_select(0, entity)

    def among(self, entity: Tensor, *beside: Tensor) -> tuple[Tensor, ...]:
        """Those of ``entity`` that have a column, and their rows of the tensors ``beside`` it."""
        if self._column is None:
            return entity, *beside
        kept = (self.of(entity) >= 0).nonzero()[:, 0]
        return tuple(rows.index_select(0, kept) for rows in (entity, *beside))

    def cells(self, group_of_query: Tensor, group: Tensor, entity: Tensor, values: Tensor) -> Cells:
        """Gives each query the rows of its group, such as those that were looked up for its subject.

        Args:
            group_of_query: ``[queries]``.
            group: ``[rows]``, in order.
            entity: ``[rows]``, each with a column.
            values: ``[rows, width]``.
        """
        query, row = matches(group, group_of_query)
        return Cells(query, self.of(entity).index_select(0, row), row, values)
