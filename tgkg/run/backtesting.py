"""How a run's forecasts fared on its test period, and on the facts added since."""

from typing import TYPE_CHECKING, Any

from tgkg.chances import measures
from tgkg.chances.backtest import replay_period, verdict
from tgkg.chances.forecaster import Forecaster
from tgkg.errors import InputError, counted

if TYPE_CHECKING:
    from tgkg.run.run import Run

_DUE_BELOW = 0.85  # of the test period's advantage over the baseline
_DUE_ERROR = 0.1  # of calibration, and twice that of the test period


def _advantage(results: dict[str, Any]) -> float:
    ours, baseline = (results[name]["average_precision"] or 0.0 for name in ("forecast", "baseline"))
    return (ours + 1e-9) / (baseline + 1e-9)


def _why_retrain(run: "Run", test: dict[str, Any], since: dict[str, Any] | None) -> str | None:
    if run.predictor.left_out:
        return f"the model cannot read {counted(run.predictor.left_out, 'added fact')}"
    if since is None:
        return None
    if _advantage(since) < _DUE_BELOW * min(_advantage(test), 1 / _DUE_BELOW):
        return "since training, repeating the past has done better"
    error, before = (results["forecast"]["calibration_error"] for results in (since, test))
    return "since training, the chances have drifted" if error > max(_DUE_ERROR, 2 * before) else None


def backtest(run: "Run", within: str | int | None) -> dict[str, Any]:
    """See :meth:`tgkg.Run.backtest`."""
    foresight = run.foresight
    checked = Forecaster(foresight.checked_predictor(), foresight.ticks, foresight.fitted)
    ticks = checked.ticks
    valid, test = (ticks.at(run.data.part(split).time.min()) for split in ("valid", "test"))
    length = ticks.length(within, test)
    longest = min(checked.present + 1 - test, test - valid, foresight.fitted.longest)
    if length > longest:
        raise InputError(
            f"This run's data can check windows of up to {counted(max(longest, 0), 'step')}. Give a shorter "
            f"--within, or train on about {10 * length:,} steps of data."
        )
    scale, _ = measures.best_frequency(checked.past, measures.windows_in(range(valid, test), length))
    results = replay_period(checked, measures.windows_in(range(test, checked.present + 1), length), scale)
    later = measures.windows_in(range(checked.present + 1, foresight.forecaster.present + 1), length)
    since = replay_period(foresight.forecaster, later, scale) if later else None
    reason = _why_retrain(run, results, since)
    sentences = [verdict(results)]
    if foresight.fitted.baseline_scale is not None:
        sentences.append(
            "Repeating the past did better on validation, so known facts are ranked by their frequency."
        )
    if foresight.uses_baseline_shares:
        sentences.append("This run was refitted by tgkg 0.1, so its model plays no part until tgkg retrain.")
    if since is not None:
        sentences.append(f"Since training: {verdict(since)}")
    if reason or since is not None:
        sentences.append(
            f"Retraining is due: {reason}. Run tgkg retrain." if reason else "Retraining is not due."
        )
    return results | {"since": since, "retrain": reason is not None, "verdict": " ".join(sentences)}
