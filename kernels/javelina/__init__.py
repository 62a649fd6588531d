"""Compiled, GIL-free, multi-core kernels for classical machine learning."""

from importlib import import_module
from typing import TYPE_CHECKING

import lazy_loader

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
    # Every public name of these families is one of the package's too.
    _FAMILIES = "bayes", "linear", "neighbors", "rvm", "topics"
    __getattr__, _, _names = lazy_loader.attach(
        __name__,
        submodules=["io", "mpi", "multilabel", "ops", "plot", "spark"],
        submod_attrs={
            "_install": ["get_include", "show_versions"],
            "_precompile": ["precompile"],
            "_to_sklearn": ["to_sklearn"],
            "multilabel": [
                "BinaryRelevance",
                "CalibratedLabelRanking",
                "ChainEnsemble",
                "ClassifierChain",
                "LabelPowerset",
                "LabelTree",
                "MLkNN",
                "RAkEL",
            ],
            **{name: import_module(f"javelina.{name}").__all__ for name in _FAMILIES},
        },
    )
    # Tools that fetch every listed name must not start MPI or need an extra.
    __all__ = [name for name in _names if name not in ("mpi", "plot", "spark")]

    def __dir__() -> list[str]:
        return list(__all__)
