from . import splime as splime
from .add_inverse_facts import AddInverseFacts as AddInverseFacts
from .relation_correspondence_graph import RelationCorrespondenceGraph as RelationCorrespondenceGraph
from .splime import SpliMe as SpliMe
from .splime import TimeBins as TimeBins
from .twd_graph import TWDGraph as TWDGraph
