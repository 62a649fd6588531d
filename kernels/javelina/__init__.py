"""Compiled, GIL-free, multi-core kernels for classical machine learning."""

from typing import TYPE_CHECKING

from javelina.runtime.lazy import lazy_imports

__version__ = "0.3.0"

if TYPE_CHECKING:
    from javelina import io as io
    from javelina import multilabel as multilabel
    from javelina import ops as ops
    from javelina._install import get_include as get_include
    from javelina._install import show_versions as show_versions
    from javelina._precompile import precompile as precompile
    from javelina._to_sklearn import to_sklearn as to_sklearn
    from javelina.bayes import *
    from javelina.linear import *
    from javelina.multilabel import BinaryRelevance as BinaryRelevance
    from javelina.multilabel import CalibratedLabelRanking as CalibratedLabelRanking
    from javelina.multilabel import ChainEnsemble as ChainEnsemble
    from javelina.multilabel import ClassifierChain as ClassifierChain
    from javelina.multilabel import LabelPowerset as LabelPowerset
    from javelina.multilabel import LabelTree as LabelTree
    from javelina.multilabel import MLkNN as MLkNN
    from javelina.multilabel import RAkEL as RAkEL
    from javelina.neighbors import *
    from javelina.rvm import *
    from javelina.topics import *
else:
    __getattr__, _, _names = lazy_imports(
        __name__, ("io", "mpi", "multilabel", "ops", "plot", "spark")
    )
    # Tools that fetch every listed name must not start MPI or need an extra.
    __all__ = [name for name in _names if name not in ("mpi", "plot", "spark")]

    def __dir__() -> list[str]:
        return list(__all__)
