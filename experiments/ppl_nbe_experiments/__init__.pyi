from .datasets.catalogue import catalogue as catalogue
from .datasets.catalogue import find_entry as find_entry
from .datasets.catalogue import load_folds as load_folds
from .datasets.protocol import Dataset as Dataset
from .datasets.protocol import Fold as Fold
