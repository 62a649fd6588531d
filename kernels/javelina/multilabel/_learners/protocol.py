"""What binary relevance, label ranking and cross-validation may ask of a binary learner.

An `Adapter` holds an unfitted learner and nothing else. It is made when needed and never stored.
To add a kind of learner, write an adapter and list it in `choice.py`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.special import expit, logit

from javelina._data.label_sets import LabelSets
from javelina._data.rows import Array, Matrix
from javelina._data.sparse_weights import Prune
from javelina.multilabel._learners.stored import require_state

# These attributes of a `BinaryRelevance` hold what was learned: `_state`, a dict of arrays,
# and whichever of the others the adapter needs.
Learnt: TypeAlias = dict[str, Any]
MODEL_ATTRIBUTES = ("_state", "_sums", "estimators_")

# A pair has the adapter's model, or a bool if its first label always (True) or never wins.
PairModel: TypeAlias = Any
# It takes a target of 0 and 1 and lists of ascending rows that hold both, and fits each list.
PairsFitter: TypeAlias = Callable[[Array, list[Array]], list[PairModel]]

# It turns a block of checked rows into a (rows, labels) array, and is serial and thread-safe.
Scorer: TypeAlias = Callable[[Matrix], Array]


@dataclass
class TrainingSet:
    """Checked data, and the resources of a fit. A fold is a list of row numbers into it."""

    X: Matrix
    labels: LabelSets
    weights: Array | None
    memory_limit: float | None
    n_jobs: int | None
    verbose: int
    metadata: dict[str, Any] = field(default_factory=dict)  # It goes to the learner's `fit`.
    cache: Any = None  # The adapter computes it once for all folds.
    # It is (chains, labels). `X` then ends in the labels, and a link sees only those before it.
    orders: Array | None = None

    @property
    def masks(self) -> Array | None:
        """(links, labels): whether each link sees each label."""
        if self.orders is None:
            return None
        places = np.argsort(self.orders, axis=1)
        return np.vstack([place < np.arange(len(place))[:, np.newaxis] for place in places])


class Fitted(NamedTuple):
    """A model as prediction sees it."""

    state: dict[str, Array]
    estimators: list[Any]  # They are the labels' clones, if there are any.
    cutoffs: Array | None  # They apply to `threshold_scorer`. With None the learner decides.
    layout: str | None  # The user wants the learner to get `X` in this layout.

    @staticmethod
    def of(model: Learnt) -> "Fitted":
        return Fitted(model["_state"], model.get("estimators_", []), None, None)


class FoldMemory(NamedTuple):
    """The bytes that one fold of a cross-validation takes."""

    model: float
    thread: float  # Each thread beyond the first takes this.
    solver: float = 0.0  # A fit needs at least this, apart from copies of rows.
    copied_row: float = 0.0  # Each training row takes this.
    learner_copies: float = 0.0  # The learner is assumed to copy this much for itself.


class Adapter(ABC):
    """One way to fit a binary learner to many labels, and to predict with the result."""

    copies_rows: bool  # If it does not, it trains on row numbers into the shared `X`.
    uses_blas: bool  # If it does, BLAS gets one thread while several of ours run.
    gives_probabilities: bool
    makes_many_passes = False  # If it does, a sparse copy of a mostly zero `X` pays.
    takes_nan = False  # If it does, NaN in `X` is a missing value, and not an error.
    can_extend = False
    scores_in_strips = False  # If it does, it gains from taller blocks of fewer labels.

    def __init__(self, learner: Any) -> None:
        self.learner = learner

    # The learner

    def configure(self, verbose: int | None) -> None:  # noqa: B027 - a clone checks itself
        """Check the parameters that no `fit` will. Set the progress bar, unless that is None."""

    def check_values(self, X: Matrix) -> None:  # noqa: B027 - most learners take any values
        """Raise if the learner cannot be fitted to these finite values."""

    def pruning(self, prune: Prune) -> "Adapter":
        """An adapter whose fits drop their small weights."""
        raise ValueError(
            "prune needs a linear learner that has sparsify, such as LinearSVC or "
            f"LogisticRegression, not {type(self.learner).__name__}."
        )

    # Fitting

    @abstractmethod
    def fit(self, data: TrainingSet, rows: Array | None) -> Learnt:
        """The model of `rows`, or of all rows. A row that is listed twice counts twice."""

    def prepare_folds(self, data: TrainingSet) -> None:  # noqa: B027 - most have nothing to do
        """Fill `data.cache`, before several threads or machines call `fit_fold`."""

    def fit_fold(self, data: TrainingSet, train: Array, test: Array) -> Learnt:
        """As `fit(data, train)`, but the model need not be one that can be extended."""
        return self.fit(data, train)

    def extend(self, data: TrainingSet, earlier: Learnt) -> Learnt:
        """With `can_extend`, the model of these rows and of `earlier`, which is empty at first."""
        raise NotImplementedError

    def require(self, fitted: Fitted, n_labels: int, n_features: int) -> None:
        """Raise unless the arrays of a stored model fit each other."""
        require_state(fitted.state, n_labels, n_features)

    # Scoring

    @abstractmethod
    def scorer(self, fitted: Fitted) -> Scorer:
        """The values of `decision_function`."""

    def threshold_scorer(self, fitted: Fitted) -> Scorer:
        """What a cut-off applies to: log-odds where there are probabilities, else decisions."""
        return self.scorer(fitted)

    def probability_scorer(self, fitted: Fitted) -> Scorer:
        score = self.threshold_scorer(fitted)
        return lambda block: expit(score(block))

    def classifier(self, fitted: Fitted) -> Scorer:
        """Whether each label is predicted."""
        score, cutoffs = self.threshold_scorer(fitted), fitted.cutoffs
        return lambda block: score(block) > (0 if cutoffs is None else cutoffs)

    def state_of(self, state: dict[str, Array], labels: slice) -> dict[str, Array]:
        """The part of a model that scores a range of labels."""
        return {name: by_label[labels] for name, by_label in state.items()}

    def log_odds(self, probabilities: Array) -> Array:
        """Probabilities on the scale of `threshold_scorer`."""
        return np.asarray(logit(probabilities))

    def attribute(self, fitted: Fitted, name: str, n_features: int) -> Any:
        """The labels' "coef", "intercept" or "n_iter", or None if the learner has none."""
        return fitted.state.get(name)

    # Memory

    @abstractmethod
    def least_rows(self, rows_per_use: float) -> float:
        """The rows that a block should have, if it takes so many to use each feature once."""

    @abstractmethod
    def fold_memory(self, X: Matrix, labels: LabelSets) -> FoldMemory: ...

    # Pairs of labels

    def pairs_fitter(self, X: Matrix, weights: Array | None) -> PairsFitter:
        """The result is serial, and threads may share it."""
        raise NotImplementedError

    def predict_pair(self, model: PairModel, block: Matrix) -> Array:
        """Whether the pair's first label wins, for each row."""
        raise NotImplementedError

    def stack_pairs(self, models: list[PairModel], n_features: int) -> tuple[Array, Array] | None:
        """The models as (pairs, features) weights and intercepts, for compiled voting, or None."""
        return None
