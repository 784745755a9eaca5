from .averaging import average as average
from .fitting import train as train
from .retraining import retrain as retrain
from .run import Run as Run
from .run import load as load
