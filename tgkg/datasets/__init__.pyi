from .benchmarks import data_home as data_home
from .loading import load_dataset as load_dataset
from .synthetic import generate as generate
