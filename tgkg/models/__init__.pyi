from .base import Evidence as Evidence
from .base import Model as Model
from .catalogue import MODELS as MODELS
from .registry import model_class as model_class
from .settings import Settings as Settings
