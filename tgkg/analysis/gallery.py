"""Which pictures belong to which model."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from matplotlib.figure import Figure

from tgkg.analysis.reports.drawing import NoPicture
from tgkg.analysis.reports.methods import clusters, dage, rpc, splime, terdy, trace
from tgkg.models.average import Average
from tgkg.models.base import Model
from tgkg.models.dage.model import DAGE
from tgkg.models.embedding.base import EmbeddingModel
from tgkg.models.embedding.terdy import TeRDy
from tgkg.models.embedding.ttemp import TTemp
from tgkg.models.evolving.model import EvolvingModel
from tgkg.models.recurrence import Recurrence
from tgkg.models.splime.model import SpliMe
from tgkg.models.trace.model import Trace
from tgkg.run.run import Run


class Picture(NamedTuple):
    """A figure with its title, and a sentence on how to read it."""

    title: str
    caption: str
    figure: Figure


_Entry = tuple[str, str, Callable[[Run], Figure]]
_CLUSTERED = "of the commonest entities, placed by t-SNE and coloured by k-means. Members name each cluster."
_DECAY: _Entry = (
    "Decay by relation",
    "The model reads one fact of each relation and nothing else, and is asked for it again as it ages. "
    "A curve that falls sooner is a relation that it forgets sooner.",
    trace.decay_by_relation,
)

PICTURES: dict[type[Model], list[_Entry]] = {
    Trace: [_DECAY],
    Recurrence: [_DECAY],
    DAGE: [
        (
            "Paths",
            "The strongest paths from a test query to its top answers. ⁻¹ marks a fact read backwards.",
            dage.reasoning_paths,
        )
    ],
    EvolvingModel: [
        (
            "Relation correspondence",
            "A line joins relations that meet at an entity. Its width is the share of the last training "
            "snapshots in which they do.",
            rpc.relation_correspondence,
        ),
        (
            "Snapshots that PCU chose",
            "The earlier states that each forecast draws on. The largest dot is most like the latest.",
            rpc.periodic_choices,
        ),
    ],
    SpliMe: [
        ("Cuts", "Each stretch of a relation is one predicate of the static model.", splime.cuts_timeline)
    ],
    TeRDy: [
        ("Spectra", "The frequencies in the two parts of the relation vectors.", terdy.relation_spectra),
        ("Map of the parts", "The two parts of each relation vector, placed by t-SNE.", terdy.term_map),
        (
            "Long-term and short-term weights",
            "How each relation mixes its two parts. The weights differ only if weighting is not fixed.",
            terdy.term_weights,
        ),
    ],
    TTemp: [("Type vectors", f"The type vectors {_CLUSTERED}", clusters.type_clusters)],
    EmbeddingModel: [("Entity vectors", f"The vectors {_CLUSTERED}", clusters.entity_clusters)],
}
"""The title, caption and function of each picture. A model also gets those of its base classes."""


def pictures(run: Run) -> list[Picture]:
    """The pictures of the run's method, or of each member of an average.

    Those of parts that are switched off, or that the data is too small for, are left out.
    """
    found: list[Picture] = []
    if isinstance(run.model, Average):
        for number, model in enumerate(run.model.members, start=1):
            assert isinstance(model, Model)
            member = Run(model, run.data, {**run.record, "temperature": 1.0, "links": []}, run.device)
            prefix = f"Member {number}, {member.name}: "
            found += [picture._replace(title=prefix + picture.title) for picture in pictures(member)]
    for kind in type(run.model).__mro__:
        for title, caption, draw in PICTURES.get(kind, ()):
            with suppress(NoPicture):
                found.append(Picture(title, caption, draw(run)))
    return found
