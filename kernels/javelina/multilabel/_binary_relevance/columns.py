"""What a binary relevance model remembers of its target."""

from typing import NamedTuple

import numpy as np

from javelina._data.rows import Array


class Columns(NamedTuple):
    """The columns of `Y`."""

    n_labels: int
    names: Array | None = None
    dtype: str = "int64"
    classes: Array | None = None  # of a target that was a vector
    are_tags: bool = False  # then they are matched by name, and other rows may bring more

    def matching(self, later: "Columns") -> "Columns":
        """These columns, if a later batch or shard has the same."""
        if not np.array_equal(np.asarray(self.classes), np.asarray(later.classes)):
            raise ValueError(
                "Every batch must have the first one's kind of target: a label matrix, or a "
                "vector with the same classes."
            )
        if later.n_labels != self.n_labels:
            raise ValueError(
                f"Y has {later.n_labels} labels, but earlier rows had {self.n_labels}."
            )
        if self.names is not None and later.names is not None and (self.names != later.names).any():
            raise ValueError("Y's columns must have the same names and order in all rows.")
        return self
