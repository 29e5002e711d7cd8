from .datasets.catalogue import catalogue as catalogue
from .datasets.catalogue import find_entry as find_entry
from .datasets.catalogue import load_folds as load_folds
from .datasets.protocol import Dataset as Dataset
from .datasets.protocol import Fold as Fold
from .harness.comparison import compare as compare
from .harness.contestants import Contestant as Contestant
from .results.results import Results as Results
