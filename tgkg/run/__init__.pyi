from .averaging import average as average
from .fitting import train as train
from .trained import Run as Run
from .trained import load as load
