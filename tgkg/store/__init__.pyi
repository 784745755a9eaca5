from .folder import FORMAT_VERSION as FORMAT_VERSION
from .folder import RunFolder as RunFolder
