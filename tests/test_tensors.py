"""Torch tensors run through the same core as arrays, and give the same results."""

import operator
import pickle

import numpy as np
import pytest
import sklearn
from helpers import CLASSIFIERS, DEEP, ESTIMATORS, clustered_bits, clustered_numbers, quick, tiny
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.model_selection import cross_val_predict
from test_noise import DISTRIBUTIONS

from skbm import BoltzmannMachine, RestrictedBoltzmannMachine, SigmoidBeliefNetwork
from skbm import _ops as ops
from skbm._learn.trainer import Trainer

torch = pytest.importorskip("torch")
pytest.importorskip("sklearn", minversion="1.7")
tensors = pytest.importorskip("skbm._ops.torch")

DEVICE = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")
BITS, LABELS = clustered_bits(200)
MIXED = np.c_[clustered_numbers(200, 2)[0], BITS[:, :3], LABELS]
MIXED[::7, 0] = MIXED[::9, 3] = MIXED[::11, 5] = np.nan


@pytest.fixture(autouse=True)
def dispatch(monkeypatch):
    """Every device takes NumPy's noise here, so that whole runs can be compared."""
    torch.set_num_threads(1)
    monkeypatch.setattr(tensors, "draws_on_host", lambda device: True)
    with sklearn.config_context(array_api_dispatch=True):
        yield


def tensor(array):
    return torch.tensor(array, device=DEVICE)


def assert_same(found, expected, tolerance):
    assert found.device == DEVICE
    assert found.cpu().numpy().dtype == expected.dtype
    assert_allclose(found.cpu(), expected, atol=tolerance)


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        *(quick(kind, 6) for kind in ESTIMATORS),
        *(quick(kind, (5, 3)) for kind in [*DEEP, CLASSIFIERS[1]]),
        quick(CLASSIFIERS[0], 6),
        quick(RestrictedBoltzmannMachine, 6, algorithm="pt", n_gibbs_steps=2),
        quick(SigmoidBeliefNetwork, 3, autoregressive=True),
        BoltzmannMachine(0, lateral="visible", random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_fit_on_tensors_is_the_fit_on_arrays(model, mixed):
    X = MIXED if mixed else BITS
    model = sklearn.clone(model)
    model.set_params(n_iter=3, visible_units={5: "categorical"} if mixed else "auto")
    plain = sklearn.clone(model).fit(X, LABELS)
    model.fit(tensor(X), tensor(LABELS))
    name = "intercepts_" if hasattr(model, "intercepts_") else "intercept_visible_"
    found, expected = (getattr(m, name) for m in (model, plain))
    assert_same(*((found[1], expected[1]) if name == "intercepts_" else (found, expected)), 0.02)
    assert_same(model.transform(tensor(X)), plain.transform(X), 0.02)
    if hasattr(model, "predict"):
        assert_same(model.predict_proba(tensor(X)), plain.predict_proba(X), 0.02)
        assert model.score(tensor(X), tensor(LABELS)) == pytest.approx(plain.score(X, LABELS), 0.05)
    else:
        assert model.score(tensor(X[:9])) == pytest.approx(plain.score(X[:9]), abs=0.05)
        assert model.sample(3).device == DEVICE
    for each, rows in ((model, tensor(X)), (plain, X)):
        each.set_params(warm_start=True).fit(rows, LABELS)
    reopened = pickle.loads(pickle.dumps(model))
    assert b"torch" not in pickle.dumps(model)
    assert_allclose(reopened.transform(X), plain.transform(X), atol=0.05)


@pytest.mark.parametrize("layout", ["rbm", "bm", "deep sbn", "autoregressive sbn"])
@pytest.mark.parametrize("large", [False, True])
def test_every_method_matches(layout, large, request):
    if large:
        request.getfixturevalue("as_if_large")
    truth, model = tiny(layout, "mixed")
    rows = truth.draw(6, np.random.default_rng(0))
    holed = np.where(np.eye(6, 4), np.nan, rows)
    calls = [("transform", holed), ("transform", rows.astype(np.float32)), ("impute", holed)]
    calls += [("score_samples", holed), ("inverse_transform", model.transform(rows))]
    if isinstance(model, SigmoidBeliefNetwork):
        calls += [("description_length", rows)]
    else:
        calls += [("free_energy", holed), ("pseudo_likelihood", rows)]
        assert_same(
            model.gibbs(tensor(rows), random_state=0), model.gibbs(rows, random_state=0), 1e-4
        )
    for name, X in calls:
        assert_same(getattr(model, name)(tensor(X)), getattr(model, name)(X), 1e-5)


@pytest.mark.usefixtures("as_if_large")
def test_annealing_and_tempering_with_the_noise_of_the_device(monkeypatch):
    model = quick(RestrictedBoltzmannMachine, 4, n_iter=60).fit(tensor(BITS))
    monkeypatch.setattr(tensors, "draws_on_host", lambda device: False)
    exact = model.log_partition(method="exact").value
    assert model.log_partition(n_steps=200).value == pytest.approx(exact, abs=0.05)
    samples = model.sample(600, n_burn_in=40).cpu()
    assert_allclose(samples.mean(axis=0), BITS.mean(axis=0), atol=0.1)
    with ops.on_device(DEVICE):
        rng = ops.Noise(0)
        for draw, name in ((rng.logistic, "logistic"), (rng.normal, "norm")):
            assert stats.kstest(np.asarray(draw((50_000,))), name).pvalue > 1e-3


def test_updates_and_annealing_steps_copy_nothing_back_to_the_host(monkeypatch):
    copies, to_numpy = [], tensors.to_numpy
    monkeypatch.setattr(tensors, "to_numpy", lambda array: copies.append(1) or to_numpy(array))

    def n_copies(call, **keywords):
        copies.clear()
        call(**keywords)
        return len(copies)

    model = quick(RestrictedBoltzmannMachine, batch_size=4, early_stopping=False)
    model.set_params(n_iter=20)._needs_balancing = lambda *_: False
    # A round of 83 updates makes a few, for its upkeep.
    assert n_copies(model.fit, X=tensor(BITS)) < 20 * 50 / 3
    few, many = (n_copies(model.log_partition, method="ais", n_steps=n) for n in (16, 400))
    assert many == few


def test_without_dispatch_a_tensor_is_read_as_an_array():
    with sklearn.config_context(array_api_dispatch=False):
        model = quick(RestrictedBoltzmannMachine).fit(tensor(BITS).requires_grad_())
        assert isinstance(model.transform(tensor(BITS)), np.ndarray)
    assert_allclose(model.components_, quick(RestrictedBoltzmannMachine).fit(BITS).components_)


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_cross_validated_probabilities(kind):
    model, keywords = quick(kind, 4, n_iter=2), {"cv": 2, "method": "predict_proba"}
    found = cross_val_predict(model, tensor(BITS), tensor(LABELS), **keywords)
    assert_same(found, cross_val_predict(model, BITS, LABELS, **keywords), 0.02)


CUBE = np.random.default_rng(0).normal(size=(2, 3, 4)).astype(np.float32)


def bins(x):
    return np.floor(abs(x) * 2).astype(np.uint8)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.ravel().take(bins(x)),
        lambda x: np.take(x, bins(CUBE), axis=-1, mode="clip"),
        lambda x: x.take(bins(x), 1, mode="wrap"),
        lambda x: x.take(bins(x), out=x),
        lambda x: x.swapaxes(0, 2).fill(1) or x,
        lambda x: x.transpose(1, 2, 0).ravel(),
        lambda x: x.transpose((1, 2, 0)).astype(x.dtype, order="C", copy=False),
        lambda x: x.T,
        lambda x: np.moveaxis(x, 0, -1),
        lambda x: np.matmul(x, x.swapaxes(1, 2)),
        lambda x: x.argmax(axis=1),
        lambda x: (x > 0).argmax(-1),
        lambda x: x.cumsum(axis=1),
        lambda x: np.cumsum(x > 0),
        lambda x: (np.clip(x, -0.5, 0.5, out=x), x)[1],
        lambda x: (x.clip(CUBE[0], None, x), x)[1],
        lambda x: bins(x).clip(0.5),
        lambda x: np.reciprocal(x, x),
        lambda x: np.isfinite(np.where(x > 0, x, np.inf)),
        lambda x: np.logaddexp(x, 0),
        lambda x: np.bincount(bins(x).ravel(), x.ravel(), minlength=9),
        lambda x: (x > 0).sum(axis=1, dtype=np.float32),
    ],
)
def test_a_call_stays_on_the_device_and_agrees_with_numpy(call, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr(tensors, "to_numpy")
        found = call(tensors.DeviceArray(tensor(CUBE)))
    assert_same(found.tensor, call(CUBE.copy()), 1e-5)


@pytest.mark.parametrize(
    "write",
    [
        lambda x: x.sort(),
        lambda x: x.put(0, 1),
        lambda x: x.resize(24),
        lambda x: x.round(out=x),
        lambda x: x.squeeze().fill(0),
        lambda x: operator.setitem(x.flat, 0, 1),
        lambda x: setattr(x, "flat", 1),
        lambda x: setattr(x, "shape", (24,)),
        lambda x: np.add.at(x, 0, 1),
        lambda x: np.putmask(x, CUBE > 0, 1),
        lambda x: np.fill_diagonal(x[0], 0),
        lambda x: np.einsum("ijk->ijk", CUBE, out=x),
        lambda x: np.nan_to_num(x, False),
        lambda x: np.split(x, 2)[0].fill(0),
        lambda x: np.asarray(x, copy=False),
    ],
)
def test_a_write_that_cannot_reach_the_device_raises(write):
    write(CUBE.copy())
    with pytest.raises((TypeError, ValueError, AttributeError)):
        write(tensors.DeviceArray(tensor(CUBE)))


def test_a_masked_write_keeps_the_other_cells():
    x = tensors.DeviceArray(tensor(CUBE))
    np.add(x, 1, out=x, where=x > 0)
    assert_same(x.tensor, CUBE + (CUBE > 0), 0)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_a_device_makes_noise_of_the_right_distribution(name, monkeypatch):
    monkeypatch.setattr(tensors, "draws_on_host", lambda device: False)
    with ops.on_device(DEVICE), monkeypatch.context() as patch:
        patch.delattr(tensors, "to_numpy")
        found = getattr(ops.Noise(0), name)((10**6,))
    assert found.tensor.dtype == torch.float32
    assert stats.kstest(found.tensor.cpu().numpy(), DISTRIBUTIONS[name].cdf).pvalue > 0.01


class Watch(torch.overrides.TorchFunctionMode):
    """Counts what makes the host wait for the device in updates, and float64 at any time."""

    FETCHES = ("cpu", "numpy", "item", "tolist", "nonzero", "__bool__", "__float__", "__index__")

    def __init__(self):
        super().__init__()
        self.in_round, self.n_rounds, self.fetches, self.doubles = False, 0, [], []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if self.in_round and function.__name__ in self.FETCHES:
            self.fetches.append(function.__name__)
        if isinstance(result, torch.Tensor) and result.dtype == torch.float64:
            self.doubles.append(function.__name__)
        return result


@pytest.mark.parametrize("data", ["binary", "mixed", "incomplete"])
@pytest.mark.parametrize(
    "model",
    [
        *(quick(kind, 6) for kind in [*ESTIMATORS, CLASSIFIERS[0]]),
        *(quick(kind, (5, 3)) for kind in [*DEEP, CLASSIFIERS[1]]),
        quick(SigmoidBeliefNetwork, 3, autoregressive=True),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_updates_copy_nothing_to_the_host_and_float32_needs_no_float64(model, data, monkeypatch):
    watch, run_round = Watch(), Trainer.run_round

    def watched(*args):
        watch.in_round, watch.n_rounds = True, watch.n_rounds + 1
        run_round(*args)
        watch.in_round = False

    monkeypatch.setattr(Trainer, "run_round", watched)
    monkeypatch.setattr(tensors, "draws_on_host", lambda device: False)
    X = {"binary": BITS, "mixed": np.nan_to_num(MIXED), "incomplete": MIXED}[data]
    X, y = tensor(X.astype(np.float32)), tensor(LABELS)
    units = "auto" if data == "binary" else {5: "categorical"}
    with watch:
        sklearn.clone(model).set_params(n_iter=3, batch_size=10, visible_units=units).fit(X, y)
    assert watch.n_rounds
    assert watch.fetches == watch.doubles == []
