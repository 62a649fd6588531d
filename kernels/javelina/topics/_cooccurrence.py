"""Short texts as a network of words.

Five words say too little about a document's mixture. So each word becomes a document of all the
tokens that it stood beside, as in Zuo, Zhao and Xu, "Word Network Topic Model".
"""

import numpy as np
import scipy.sparse as sp

from javelina._data.rows import Csr
from javelina.runtime.memory import require_memory
from javelina.topics._em.counts import as_counts

_BYTES_PER_PAIR = 40


def word_network(counts: Csr) -> Csr:
    """Words × words: the pairs of tokens that share a document."""
    n_pairs = min(np.square(np.diff(counts.indptr), dtype=float).sum(), counts.shape[1] ** 2)
    way_out = "It is meant for titles and posts: leave it off for longer texts."
    require_memory(_BYTES_PER_PAIR * n_pairs, "PLSA with short_texts=True", way_out)
    X = sp.csr_array(counts[:3], shape=counts.shape)
    pairs = sp.csr_array(X.T @ X)
    # A token is no neighbour of itself.
    own = np.bincount(counts.indices, counts.data * np.minimum(counts.data, 1), counts.shape[1])
    pairs = sp.csr_array(pairs - sp.diags_array(own))
    np.maximum(pairs.data, 0, out=pairs.data)
    return as_counts(pairs)
