from .averaging import average as average
from .checking import check_model as check_model
from .fitting import train as train
from .loading import load as load
from .retraining import retrain as retrain
from .run import Run as Run
from .seeds import train_seeds as train_seeds
