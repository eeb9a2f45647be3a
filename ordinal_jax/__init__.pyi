from .batch import Batch as Batch
from .labels import median_class as median_class
