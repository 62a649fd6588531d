"""Readers for multi-label data sets and text corpora.

Files that end in `.gz`, `.bz2` or `.xz` are decompressed. `encoding` is that of every text file in
a call. `n_jobs` is the number of threads, and None is every core that this process may use. A
malformed file raises `ValueError`, whose message names the file, the line and the cause.
"""

from javelina.io._arff import load_arff
from javelina.io._batches import iter_bow, iter_cluto, iter_ldac
from javelina.io._bow import load_bow
from javelina.io._cluto import load_cluto
from javelina.io._ldac import load_ldac
from javelina.io._part import open_part
from javelina.io._xc import load_xc

__all__ = [
    "iter_bow",
    "iter_cluto",
    "iter_ldac",
    "load_arff",
    "load_bow",
    "load_cluto",
    "load_ldac",
    "load_xc",
    "open_part",
]
