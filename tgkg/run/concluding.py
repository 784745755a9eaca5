"""What is done with a trained model: its choices, a last check, calibration and the test."""

from functools import partial

import torch

from tgkg.evaluation.evaluator import Evaluator
from tgkg.evaluation.protocol import Protocol
from tgkg.models.base import Model
from tgkg.models.leaning import Leaning
from tgkg.models.registry import is_registered
from tgkg.run.record import Conclusion
from tgkg.store.knowledge import RANKS
from tgkg.store.ranks import pack_ranks
from tgkg.training import inspection, making
from tgkg.training.assessment import Assessor
from tgkg.training.probes import Probe, differ

_OTHER_DEVICE = 1e-3  # the rounding by which a signature may differ


def with_choices(model: Model, assessor: Assessor) -> tuple[Model, list[float]]:
    """The model as a run will hold it, after its ``select`` and any leaning; and the figures it chose on."""
    validations = making.select(model, partial(assessor.validate, model))
    if isinstance(model, Leaning) and is_registered(type(model)) and model.settings.epochs:
        assessor.lean(model)
    is_as_stored = model.remaking is None or type(model).select is Model.select
    return model if is_as_stored else making.remade(model, assessor.history("train")), validations


def scores_otherwise(model: Model, record: Conclusion, assessor: Assessor) -> bool:
    """Whether a user's class gives other scores than when its figures were measured."""
    scores = torch.tensor([record["signature"], Probe(assessor, "valid").signature(model)])
    return differ(scores[0], scores[1], _OTHER_DEVICE)


def conclude(
    model: Model, assessor: Assessor, was_tried: bool = False, sample: int = 0
) -> tuple[Conclusion, dict[str, bytes]]:
    """Calibrates a finished model and tests it beside the baseline. Gives a record, and parts to store."""
    if inspection.is_checked(type(model)):
        inspection.require_no_leak(model, assessor, was_tried)
    signature = None if is_registered(type(model)) else Probe(assessor, "valid").signature(model)
    calibration = assessor.calibrate(model)
    baseline = assessor.baseline()
    protocol = Protocol(sample=sample)
    valid, test = (Evaluator(assessor.data, split, protocol, assessor.device) for split in ("valid", "test"))
    rankings = {"valid": assessor.rank(assessor.on_validation(model), valid, calibration)}
    assessor.forget()
    rankings["test"] = assessor.rank(model.eval().score, test, calibration)
    assessor.history(*test.readable).forget_indexes()
    reported = rankings | {"baseline": assessor.rank(baseline.score, test)}
    assessor.forget()
    metrics = {"protocol": protocol.name(assessor.data)} | {
        name: one.report() for name, one in reported.items()
    }
    conclusion = Conclusion(
        temperature=calibration.temperature,
        links=list(calibration.links),
        sample=sample,
        baseline_scale=float(baseline.scale),
        metrics=metrics,
        heeds_ends=True,
    )
    if signature is not None:
        conclusion["signature"] = signature
    return conclusion, {RANKS: pack_ranks(rankings)}
