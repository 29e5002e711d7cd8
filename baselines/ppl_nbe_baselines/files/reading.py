"""Opening a network file."""

import gzip
from pathlib import Path

from ppl_nbe.runtime.files import PathLike
from ppl_nbe_baselines.networks.network import Network


def read_network(path: PathLike) -> Network:
    """The network in a BIF file, gzipped or not."""
    from pgmpy.readwrite import BIFReader

    data = Path(path).read_bytes()
    text = (gzip.decompress(data) if str(path).endswith(".gz") else data).decode()
    return Network.from_pgmpy(BIFReader(string=text).get_model())
