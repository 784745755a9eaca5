"""RPC: relational and periodic correspondences."""

from tgkg.models.evolving.cell import GRUUpdate
from tgkg.models.evolving.model import EvolvingModel
from tgkg.models.evolving.settings import EvolvingSettings


class RPC(EvolvingModel):
    """RPC (SIGIR 2023): GRUs over a window of snapshots, with RCU, PCU and a decoder that reads the time."""

    settings_class = EvolvingSettings
    entity_update = GRUUpdate
    convolves_messages = True
    decodes_time = True
