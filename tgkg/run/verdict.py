"""A run's results in plain words."""

from collections.abc import Mapping
from typing import Any

_LEVEL = 0.005  # of MRR
_FEW_QUERIES = 200


def verdict(results: Mapping[str, Any], default_model: str, leaning: float = 0.0) -> str:
    """Whether the model beat the baseline on test, by how much, and what to try if not."""
    model, test, baseline = (results[key] for key in ("model", "test", "baseline"))
    gain = test["mrr"] - baseline["mrr"]
    figures = f"test MRR {test['mrr']:.3f} against {baseline['mrr']:.3f}"
    rival = "the baseline, which only repeats known facts"
    if model == "recurrence":
        sentences = [f"This model is {rival}. To see whether learning helps, try --model {default_model}."]
    elif gain >= _LEVEL:
        sentences = [f"{model} beat {rival}, by {gain:.3f}: {figures}."]
    else:
        outcome = f"lost to {rival}, by {-gain:.3f}" if gain <= -_LEVEL else f"is level with {rival}"
        other = "" if model == default_model else f"--model {default_model}, "
        advice = f"Try {other}more --epochs, tgkg tune or more data; or use --model recurrence."
        sentences = [f"{model} {outcome}: {figures}.", advice]
    if leaning:
        sentences.append(f"Alone it did worse on validation, so it leans on the baseline, by {leaning:.0%}.")
    if all(test.get(side, {}).get("queries") for side in ("objects", "subjects")):
        objects, subjects = (test[side]["hits@1"] for side in ("objects", "subjects"))
        sentences.append(
            f"Its first answer was right for {objects:.0%} of the questions about an object, "
            f"and for {subjects:.0%} of those about a subject."
        )
    if test["queries"] < _FEW_QUERIES:
        sentences.append(f"With only {test['queries']} test questions, these figures are rough.")
    return " ".join(sentences)
