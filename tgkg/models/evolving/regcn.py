"""RE-GCN: the recurrent evolution network."""

from dataclasses import dataclass
from typing import Annotated

from tgkg.models.evolving.cell import GateUpdate
from tgkg.models.evolving.model import EvolvingModel
from tgkg.models.evolving.settings import EvolvingSettings
from tgkg.models.settings import Range


@dataclass
class REGCNSettings(EvolvingSettings):
    """The settings of RPC, with RCU, PCU and the history head off."""

    rcu: bool = False
    entity_pcu: bool = False
    relation_pcu: bool = False
    history_weight: Annotated[float, Range(0, 0.99)] = 0.0


class REGCN(EvolvingModel):
    """RE-GCN (SIGIR 2021): a time gate on entities, the message W(h_s + h_r), and a decoder without time."""

    settings_class = REGCNSettings
    entity_update = GateUpdate
    convolves_messages = False
    decodes_time = False
