from .hardware import choose_device as choose_device
from .trainer import Trainer as Trainer
