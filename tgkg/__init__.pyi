from . import analysis as analysis
from . import data as data
from . import datasets as datasets
from . import evaluation as evaluation
from . import io as io
from . import loader as loader
from . import models as models
from . import nn as nn
from . import transforms as transforms
from .analysis import compare as compare
from .data import TemporalDataset as TemporalDataset
from .data import TemporalGraph as TemporalGraph
from .data import describe as describe
from .datasets import load_dataset as load_dataset
from .errors import InputError as InputError
from .io import read_table as read_table
from .run import Run as Run
from .run import average as average
from .run import check_model as check_model
from .run import load as load
from .run import retrain as retrain
from .run import train as train
from .run import train_seeds as train_seeds

__version__: str
