from .base import EmbeddingModel as EmbeddingModel
from .base import EmbeddingSettings as EmbeddingSettings
from .base import Query as Query
from .base import cubed as cubed
from .base import normal_table as normal_table
from .base import of_rows as of_rows
