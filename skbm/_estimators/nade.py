"""The neural autoregressive distribution estimator."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from skbm import _ops as ops
from skbm._data.declarations import is_auto
from skbm._data.distribution import CellDistribution
from skbm._data.encoding import Encoded, Encoding
from skbm._data.growth import encoding_for
from skbm._data.missingness import fit_missingness
from skbm._data.rows import weighted_rows
from skbm._estimators.completing import Completing, Conditionals
from skbm._estimators.docs import shared_docs
from skbm._estimators.parameters import RULES, Data, Seed, VisibleUnits, integer
from skbm._estimators.tabular import column_attributes
from skbm._inference.gaussian import JointGaussian
from skbm._learn.config import Options
from skbm._nade import inference
from skbm._nade.layout import Layout
from skbm._nade.network import Nade, Weights
from skbm._nade.training import train
from skbm._ops import Array, Noise

MOST_COLUMNS = 200
#: A layout takes longer to make than a row takes to fill.
_LAYOUTS: WeakKeyDictionary[Encoding, Layout] = WeakKeyDictionary()


@shared_docs
class NADE(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Completing):
    """An autoregressive network that predicts any cell of a table from any others.

    It unrolls the mean field of a restricted machine into one pass, and is trained on those
    predictions directly. A joint Gaussian carries what is linear in the columns or in their
    logarithms, and the hidden units carry the rest. Samples and scores are exact, and need no
    chains. It is the best model here for filling and synthesising tables of up to 200 columns.

    Parameters
    ----------
    n_components : int, default=256
        Rectified linear hidden units.
    visible_units : str, sequence or mapping, default="auto"
        "ordered" or "categorical", in the forms that `RestrictedBoltzmannMachine` takes.
    {missing_values}
    learning_rate : float or "auto", default="auto"
        A relative rate: "auto" is 0.05, and 0.1 takes steps twice as large.
    batch_size : int or "auto", default="auto"
        Rows an update. "auto" is 128.
    n_iter : int or "auto", default="auto"
        Epochs, each of at most 100,000 rows. "auto" makes 800 updates for 1,000 rows, and grows
        as their root, up to 4,000 updates or about half a minute of work.
    {running}

    Attributes
    ----------
    coefs_, intercepts_ : list of ndarray
        Weights and biases into the hidden layer, and out of it.
    {column_attributes}
    n_iter_ : int
        Epochs run.
    {names}

    See Also
    --------
    BoltzmannImputer, BoltzmannOutlierDetector : Pipeline steps that use it by default.
    SigmoidBeliefNetwork : With ``autoregressive=True``, a network with one fixed order.

    References
    ----------
    - Larochelle, H. and Murray, I. (2011). The neural autoregressive distribution estimator.
      AISTATS.
    - Uria, B., Murray, I. and Larochelle, H. (2014). A deep and tractable density estimator. ICML.

    Examples
    --------
    >>> from skbm import NADE
    >>> X = [[metres, 100 * metres] for metres in range(200)]
    >>> model = NADE(random_state=0).fit(X)
    >>> float(model.impute([[42, None]])[0, 1].round(-2))
    4200.0
    """

    _rules: ClassVar = {**RULES, "n_components": integer(1)}
    coefs_: list[Array]
    intercepts_: list[Array]
    _trust: Array
    #: The inputs' means, the inputs that the Gaussian covers, and its mean and precision.
    _gaussian: list[Array]

    def __init__(
        self,
        n_components: int = 256,
        *,
        visible_units: VisibleUnits = "auto",
        missing_values: float = np.nan,
        learning_rate: float | str = "auto",
        batch_size: int | str = "auto",
        n_iter: int | str = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Seed = None,
    ) -> None:
        self._store(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(
        self, X: Data, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the model to the rows of `X`. If that fails, the estimator stays as it was.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Numbers or text, with or without missing cells.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Weight of each row. Whole numbers act exactly as repeated rows.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._check_parameters()
        table, known = self._first_read(X, fresh=True)
        if table.values.shape[1] > MOST_COLUMNS:
            raise ValueError(
                f"NADE takes up to {MOST_COLUMNS} columns, and X has {table.values.shape[1]}. "
                "RestrictedBoltzmannMachine has no such limit."
            )
        rows = weighted_rows(table, sample_weight)
        # Column by column, "auto" never takes the table for word counts.
        kinds = {} if is_auto(self.visible_units) else self.visible_units
        encoding = encoding_for(rows, kinds, None, partial=False)[0]
        for at, column in enumerate(encoding.columns):
            is_plain = column.marginal or column.categories or not column.between
            if not is_plain or column.group is not None or column.kind == "gaussian":
                raise ValueError(
                    f"{table.describe(at)} must be 'ordered' or 'categorical' for NADE, which has "
                    "no Gaussian units, probabilities or one-hot blocks."
                )
        rows = replace(rows, table=encoding.aligned(table))
        layout = _LAYOUTS[encoding] = Layout(encoding.columns)
        options = Options.of(vars(self))
        nade, n_epochs = train(layout, rows, options, self._draw_seed(), self._workers)
        fitted = {
            "coefs_": list(nade.weights[:2]),
            "intercepts_": list(nade.weights[2:4]),
            "n_iter_": n_epochs,
            "_trust": nade.weights.trust,
            "_gaussian": [nade.centres, nade.joint, nade.gaussian.mean, nade.gaussian.precision],
            "_missingness": fit_missingness(rows, encoding.columns),
        }
        self._assign(known | column_attributes(encoding) | fitted, fresh=True)
        return self

    def transform(self, X: Data) -> Array:
        """Return the hidden units' activities.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Rows, with or without missing cells.

        Returns
        -------
        H : ndarray of shape (n_samples, n_components)
            It is float32 if `X` is, else float64.
        """
        blocks, nade = self._blocks(X), self._network()
        return blocks.collect(
            lambda block: nade.forward(nade.layout.encode(block.cells)).hidden,
            blocks.table.float_type,
            (self._n_features_out,),
        )

    def score_samples(self, X: Data) -> Array:
        """Return the normalised log-likelihood of each row, in nats.

        Labels come first and then numbers, each given the cells before it that are not missing.
        Densities and unseen categories count as in `RestrictedBoltzmannMachine.score_samples`.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        log_likelihood : ndarray of shape (n_samples,)
            One value a row.
        """
        blocks, nade = self._blocks(X), self._network()
        return blocks.collect(lambda block: inference.log_likelihood(nade, block.cells), slow=True)

    def _network(self) -> Nade:
        if self._encoding not in _LAYOUTS:
            _LAYOUTS[self._encoding] = Layout(self._encoding.columns)
        centres, joint, mean, precision = self._gaussian
        weights = Weights._make([*self.coefs_, *self.intercepts_, self._trust])
        return Nade(
            _LAYOUTS[self._encoding], centres, joint, JointGaussian(mean, precision), weights
        )

    @property
    def _n_features_out(self) -> int:
        return len(self.intercepts_[0])

    @property
    def _width(self) -> int:
        return sum(self.coefs_[0].shape)

    def _draw(self, rows: Encoded, n_each: int, rng: Noise) -> Array:
        nade, cells = self._network(), rows.cells.repeat(n_each, axis=0)
        blocks = ops.blocks(len(cells), self._width)
        return np.concatenate(
            [inference.completed(nade, cells[at], rng.generator) for at in blocks]
        )

    def _fills(self, rows: Encoded, rng: Noise | None) -> Array:
        return (
            self._draw(rows, 1, rng) if rng else inference.best_guesses(self._network(), rows.cells)
        )

    def _conditionals(self, columns: list[int]) -> Conditionals:
        nade = self._network()
        variables = list(map(nade.layout.columns.index, columns))

        def described(cells: Array, asked: list[Array]) -> Iterator[CellDistribution]:
            return inference.given_the_rest(nade, cells, zip(variables, asked, strict=True))

        of_no_rows = described(np.empty((0, self.n_features_in_)), [np.arange(0)] * len(columns))
        return (
            [cell.values for cell in of_no_rows],
            lambda block, asked: (cell.probabilities for cell in described(block.cells, asked)),
        )
