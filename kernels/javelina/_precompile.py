"""Fills the kernel cache ahead of time, from the declared signatures."""

from collections.abc import Collection

from javelina.runtime.compiler.jit import kernel_named
from javelina.runtime.compiler.signature import declarations
from javelina.runtime.parallel.progress import progress

FAMILIES = ("bayes", "linear", "multilabel", "neighbors", "rvm", "sgd", "topics")
DTYPES = ("float32", "float64")
LAYOUTS = ("dense", "sparse", "sparse64")


def _chosen(given: Collection[str] | None, known: Collection[str], name: str) -> Collection[str]:
    if given is None:
        return known
    if isinstance(given, str) or not all(isinstance(x, str) and x in known for x in given):
        raise ValueError(f"{name} must be a list of names from {list(known)}, got {given!r}.")
    return given


def precompile(
    families: Collection[str] | None = None,
    *,
    dtypes: Collection[str] | None = None,
    layouts: Collection[str] | None = None,
    verbose: int = 0,
) -> None:
    """Compile the kernels that were not shipped into the disk cache, for later processes.

    Parameters
    ----------
    families : list of str, default=None
        From "bayes", "linear", "multilabel", "neighbors", "rvm", "sgd" and "topics". None is all.
    dtypes : list of str, default=None
        The types of `X` to compile for, from "float32" and "float64". None is both.
    layouts : list of str, default=None
        From "dense", "sparse" (32-bit indices) and "sparse64". None is all.
    verbose : int, default=0
    """
    chosen = (
        _chosen(families, FAMILIES, "families"),
        _chosen(dtypes, DTYPES, "dtypes"),
        _chosen(layouts, LAYOUTS, "layouts"),
    )
    wanted = [
        line
        for line in declarations()
        if all(not set(names).isdisjoint(line.users.split()) for names in chosen)
    ]
    with progress(len(wanted), "compiling", verbose) as advance:
        for line in wanted:
            kernel = kernel_named(line.kernel)
            if not kernel.shipped_address(line.signature):
                kernel.compile_signature(line.signature)
            advance()
