from .files.reading import read_network as read_network
from .learning.marginals import Marginals as Marginals
from .learning.tree_network import TreeNetwork as TreeNetwork
from .networks.conditionals import Table as Table
from .networks.conditionals import Tree as Tree
from .networks.markov import Factor as Factor
from .networks.markov import MarkovNetwork as MarkovNetwork
from .networks.network import Network as Network
