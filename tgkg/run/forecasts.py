"""The methods of a run that say what will happen."""

from typing import TYPE_CHECKING, Any, cast

from tgkg import devices
from tgkg.training import memory

if TYPE_CHECKING:
    import pandas as pd

    from tgkg.run.run import Run

_COLUMNS = ["rank", "subject", "relation", "object", "time", "until", "chance", "new"]


def _frame(rows: list[dict[str, Any]]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(rows, columns=None if rows else _COLUMNS)


class Forecasts:
    """A part of :class:`~tgkg.Run`."""

    def forecast(
        self,
        subject: str | None = None,
        relation: str | None = None,
        object: str | None = None,
        time: Any = None,
        *,
        within: str | int | None = None,
        new: bool = False,
        ending: bool = False,
        candidates: Any = None,
        top: int | None = None,
        explain: bool = False,
        by_step: bool = False,
        counts: bool = False,
        what_if: Any = None,
    ) -> "pd.DataFrame":
        """The likeliest facts with the given names, or any, each with its chance to happen in a window.

        Args:
            subject: An entity's name.
            relation: A relation's name.
            object: An entity's name.
            time: The start of the window. By default the next step.
            within: Its length: a number of steps, or text such as ``"7d"``. By default one step.
            new: Whether to list only facts that never occurred.
            ending: Whether to list the open intervals instead, by their chance to be over at its end.
            candidates: A table of facts to rank, in place of all. The result gains ``query`` and ``error``.
            top: The number of facts. By default 10, or all candidates.
            explain: Whether to add ``evidence``, as :meth:`predict` does.
            by_step: Whether to add ``by_step``: a list of ``time`` and ``chance``.
            counts: Whether to give instead the ``expected`` number of such facts, and the range from ``low``
                to ``high`` that holds it 80% of the time.
            what_if: A table of facts to suppose. The result gains ``before``, the chance without them.

        Returns:
            Rows of ``rank``, the three names, ``time``, ``until``, ``chance`` and ``new``.
        """
        from tgkg.chances.asking import Ask
        from tgkg.run.foresight import forecast_rows

        names = {"subject": subject, "relation": relation, "object": object}
        ask = Ask(names, within, time, new, ending, candidates, top, explain, by_step)
        return _frame(forecast_rows(cast("Run", self), ask, counts, what_if))

    def backtest(self, within: str | int | None = None) -> dict[str, Any]:
        """Replays the test period, and forecasts each window from the facts before it.

        Returns:
            ``within`` and ``origins``; the measures of ``forecast``, ``baseline`` and ``counts``;
            the same for the period ``since`` training, if updates cover one; whether to ``retrain``; and a
            ``verdict`` in words.
        """
        from tgkg.run.backtesting import backtest

        run = cast("Run", self)
        with devices.using(run.device), memory.explaining_memory_errors(), memory.recycling_memory():
            return backtest(run, within)

    def surprises(
        self, time: Any = None, *, within: str | int | None = None, top: int = 10
    ) -> "pd.DataFrame":
        """The facts that happened against the odds, and the likely ones that did not.

        Args:
            time: The start of a past window. By default the window ends at the present.
            within: Its length, as for :meth:`forecast`.
            top: The most facts of each kind.

        Returns:
            The columns of :meth:`forecast`, with ``happened``, a ``reason``, and any ``evidence``.
        """
        from tgkg.run.foresight import surprise_rows

        return _frame(surprise_rows(cast("Run", self), time, within, top))
