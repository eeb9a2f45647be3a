from .batch import Batch as Batch
from .errors import InputError as InputError
from .labels import median_class as median_class
from .runs.api import fit as fit
from .runs.model import Model as Model
from .runs.model import load as load
from .runs.run import Run as Run
