"""scikit-learn's estimator contract."""

import inspect

import numpy as np
import pytest
from helpers import CLASSIFIERS, DEEP, ESTIMATORS, clustered_bits, quick
from sklearn.model_selection import GridSearchCV
from sklearn.utils import estimator_checks

from skbm import (
    NADE,
    BoltzmannImputer,
    BoltzmannMachine,
    BoltzmannOutlierDetector,
    DeepBeliefClassifier,
    DeepBeliefRegressor,
    DeepBoltzmannMachine,
    PatchFeatures,
    RBMClassifier,
    RBMRegressor,
    RestrictedBoltzmannMachine,
    SigmoidBeliefNetwork,
)
from skbm._estimators import blocks
from skbm._inference import partition

TABLE_STEPS = [NADE, BoltzmannImputer, BoltzmannOutlierDetector]


@estimator_checks.parametrize_with_checks(
    [
        *(estimator(24, n_iter=3) for estimator in ESTIMATORS),
        *(estimator((6, 4), n_iter=3) for estimator in DEEP),
        DeepBoltzmannMachine((4, 3, 2), pretrain=False, inference="mean-field", n_iter=2),
        RBMClassifier(16, n_iter=60, n_gibbs_steps=1),
        RBMClassifier(16, objective="discriminative", n_iter=60),
        DeepBeliefClassifier((16, 8), n_iter=3, n_fine_tune_iter=150),
        BoltzmannImputer(RestrictedBoltzmannMachine(8, n_iter=3)),
        BoltzmannImputer(NADE(8, n_iter=3), add_indicator=True),
        BoltzmannOutlierDetector(NADE(8, n_iter=3), contamination=0.1),
        PatchFeatures(RestrictedBoltzmannMachine(4, n_iter=1)),
        RBMRegressor(4, n_iter=2),
        DeepBeliefRegressor(4, n_iter=1, n_fine_tune_iter=1),
        BoltzmannMachine(0, n_iter=3),
        SigmoidBeliefNetwork((4, 3), autoregressive=True, n_iter=3),
    ]
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_estimator_checks(estimator, check):
    check(estimator)


@estimator_checks.parametrize_with_checks([estimator() for estimator in ESTIMATORS])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_estimator_checks_with_every_default(estimator, check):
    check(estimator)


@pytest.mark.slow
@estimator_checks.parametrize_with_checks(
    [estimator() for estimator in (*DEEP, *CLASSIFIERS, *TABLE_STEPS)]
    + [PatchFeatures(), RBMRegressor(), DeepBeliefRegressor()]
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_slow_estimator_checks_with_every_default(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "estimator",
    [
        NADE(4, n_iter=1, random_state=0),
        PatchFeatures(quick(ESTIMATORS[0], n_iter=1), random_state=0),
        *map(quick, [*ESTIMATORS, *DEEP, RBMClassifier]),
        quick(DeepBeliefClassifier, n_fine_tune_iter=5),
        BoltzmannImputer(quick(ESTIMATORS[0])),
    ],
    ids=repr,
)
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_set_output_transform_polars",
    ],
)
@pytest.mark.filterwarnings("ignore:X .* feature names")
def test_feature_names_and_set_output(estimator, check):
    getattr(estimator_checks, check)(type(estimator).__name__, estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_grid_search_needs_no_labels_and_no_scoring(estimator):
    search = GridSearchCV(quick(estimator, 4), {"n_iter": [1, 100]}, cv=2).fit(clustered_bits()[0])
    assert search.best_params_ == {"n_iter": 100}


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_results_do_not_depend_on_n_jobs(estimator, monkeypatch):
    monkeypatch.setattr(blocks, "_LEAST_SHARED_BLOCKS", 1)
    monkeypatch.setattr(partition, "_LEAST_TASK_SWEEP", 1)
    X = clustered_bits(n_columns=40)[0]
    many = np.tile(X, (40, 1))
    holed = np.where(np.eye(len(many[:900]), 40), np.nan, many[:900])
    one, two = (quick(estimator, 40, n_jobs=n_jobs).fit(X) for n_jobs in (1, 2))
    np.testing.assert_allclose(one.transform(many), two.transform(many), atol=1e-12)
    np.testing.assert_allclose(*(model.impute(holed, draw=True) for model in (one, two)))
    if hasattr(one, "log_partition"):
        assert one.log_partition(n_steps=30) == two.log_partition(n_steps=30)
    np.testing.assert_array_equal(one.sample(40, n_burn_in=20), two.sample(40, n_burn_in=20))


@pytest.mark.parametrize("estimator", [*ESTIMATORS, *DEEP, *CLASSIFIERS, BoltzmannImputer])
def test_the_source_of_an_estimator_can_be_read(estimator):
    assert f"class {estimator.__name__}(" in inspect.getsource(estimator)
