"""scikit-learn's estimator contract, with default parameters."""

import numpy as np
import pytest
from helpers import ESTIMATORS, clustered_bits, quick
from sklearn.model_selection import GridSearchCV
from sklearn.utils import estimator_checks

from skbm import BoltzmannImputer, BoltzmannMachine, SigmoidBeliefNetwork


@estimator_checks.parametrize_with_checks(
    [
        *(estimator() for estimator in ESTIMATORS),
        BoltzmannImputer(),
        BoltzmannMachine(0, n_iter=3),
        SigmoidBeliefNetwork((4, 3), autoregressive=True, n_iter=3),
    ]
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "estimator", [*map(quick, ESTIMATORS), BoltzmannImputer(quick(ESTIMATORS[0]))], ids=repr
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
def test_results_do_not_depend_on_n_jobs(estimator):
    X = clustered_bits(n_columns=40)[0]
    many = np.tile(X, (40, 1))
    one, two = (quick(estimator, 40, n_jobs=n_jobs).fit(X) for n_jobs in (1, 2))
    np.testing.assert_allclose(one.transform(many), two.transform(many), atol=1e-12)
    np.testing.assert_allclose(one.score_samples(X[:5]), two.score_samples(X[:5]), atol=1e-5)
