from .bins import Bins as Bins
from .folding import Folding as Folding
from .proximity import edge_proximity as edge_proximity
from .pyg import SpliMe as SpliMe
from .pyg import TimeBins as TimeBins
from .segments import Segments as Segments
from .triples import Triples as Triples
