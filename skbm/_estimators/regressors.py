"""The classifiers' counterparts."""

from typing import ClassVar

import numpy as np

from skbm._estimators.dbn_classifier import DeepBeliefClassifier
from skbm._estimators.docs import shared_docs
from skbm._estimators.parameters import Seed, UnitType, VisibleUnits
from skbm._estimators.rbm_classifier import RBMClassifier
from skbm._estimators.regressing import Regressing


@shared_docs
class RBMRegressor(Regressing):
    """A restricted Boltzmann machine whose hidden units also see a numeric target.

    A ridge regression takes the target's linear trend. What it leaves is cut into bins, and
    becomes an ordered unit of the machine. The hidden units sum out for each bin, so the
    target's distribution given a complete row is exact, and may be skewed or have two peaks.

    The parameters are those of `RBMClassifier`, less `objective`, `ordered_classes` and
    `warm_start`. `n_components` is 128 by default.

    Attributes
    ----------
    {regressor_attributes}
    {column_attributes}
    n_iter_ : int
        The most epochs that any of them ran.
    {names}

    See Also
    --------
    DeepBeliefRegressor : A pretrained stack, fine-tuned on targets.

    Examples
    --------
    >>> import numpy as np
    >>> from skbm import RBMRegressor
    >>> X = np.random.default_rng(0).uniform(-2, 2, (300, 1))
    >>> model = RBMRegressor(32, random_state=0).fit(X, abs(X[:, 0]) + 1)
    >>> model.predict([[-1], [0], [1]]).round()
    array([2., 1., 2.])
    """

    _classifier = RBMClassifier
    _settings: ClassVar = {"ordered_classes": True}

    def __init__(
        self,
        n_components: int = 128,
        *,
        visible_units: VisibleUnits = "auto",
        missing_values: float = np.nan,
        hidden_units: UnitType = "auto",
        generative_weight: float = 0.05,
        algorithm: str = "pcd",
        n_gibbs_steps: int | str = "auto",
        n_chains: int | str = "auto",
        n_temperatures: int = 8,
        n_mean_field_iter: int = 20,
        sparsity_target: float | str | None = "auto",
        l1_penalty: float = 0.0,
        learning_rate: float | str = "auto",
        optimizer: str = "auto",
        batch_size: int | str = "auto",
        n_iter: int | str = "auto",
        weight_decay: float | str = "auto",
        early_stopping: bool = True,
        validation_fraction: float = 0.1,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Seed = None,
    ) -> None:
        self._store(locals())


@shared_docs
class DeepBeliefRegressor(Regressing):
    """A neural network whose layers are first trained, without targets, as restricted machines.

    A ridge regression takes the target's linear trend. What it leaves is cut into bins, and a
    `DeepBeliefClassifier` gives their probabilities.

    The parameters are those of `DeepBeliefClassifier`, less `warm_start`.

    Attributes
    ----------
    {regressor_attributes}
    {column_attributes}
    n_iter_ : int
        The most epochs that any of them ran.
    {names}

    See Also
    --------
    RBMRegressor : A restricted machine that also models the target.

    Examples
    --------
    >>> from skbm import DeepBeliefRegressor
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]] * 25, [0, 1, 1, 0] * 25
    >>> DeepBeliefRegressor(16, random_state=0).fit(X, y).predict([[0, 1], [1, 0]]).round()
    array([1., 1.])
    """

    _classifier = DeepBeliefClassifier

    def __init__(
        self,
        n_components: int | tuple[int, ...] = (256, 256),
        *,
        visible_units: VisibleUnits = "auto",
        missing_values: float = np.nan,
        n_fine_tune_iter: int | str = "auto",
        fine_tune_learning_rate: float = 0.004,
        input_dropout: float | str = "auto",
        algorithm: str = "cd",
        n_gibbs_steps: int | str = "auto",
        n_chains: int | str = "auto",
        n_temperatures: int = 8,
        sparsity_target: float | str | None = "auto",
        learning_rate: float | str = "auto",
        optimizer: str = "auto",
        batch_size: int | str = "auto",
        n_iter: int | str = "auto",
        weight_decay: float | str = "auto",
        early_stopping: bool = True,
        validation_fraction: float = 0.1,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Seed = None,
    ) -> None:
        self._store(locals())
