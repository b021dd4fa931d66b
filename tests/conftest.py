import os

# SciPy reads this on import; without it one of the estimator checks is skipped.
os.environ["SCIPY_ARRAY_API"] = "1"

import pytest
from threadpoolctl import threadpool_limits

from skbm._inference import directed as belief_inference
from skbm._inference import undirected


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    """The matrices here are too small to gain from BLAS threads."""
    with threadpool_limits(1):
        yield


@pytest.fixture
def as_if_large(monkeypatch):
    """Send tiny models down the paths that large ones take, where brute force can check them."""
    monkeypatch.setattr(undirected, "LOG2_CELLS_PER_ROW", -1)
    monkeypatch.setattr(undirected, "LOG2_CELLS_ONCE", -1)
    monkeypatch.setattr(belief_inference, "_LOG2_CELLS_PER_ROW", -1)
    monkeypatch.setattr(belief_inference, "_MOST_UNITS_FOR_EXACT_MEAN_FIELD", -1)
