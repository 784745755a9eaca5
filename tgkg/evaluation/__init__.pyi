from .calibration import fit_weights as fit_weights
from .counting import ranks as ranks
from .evaluator import Evaluator as Evaluator
from .protocol import Protocol as Protocol
from .ranking import Ranking as Ranking
from .ranking import metrics as metrics
