"""What each display draws."""

import io
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import CLASSIFIERS, DEEP, ESTIMATORS, animals, clustered_bits, quick
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits

from skbm import BoltzmannMachine, RestrictedBoltzmannMachine, plot

pyplot = pytest.importorskip("matplotlib.pyplot")
pyplot.switch_backend("agg")

IMAGES, LABELS = clustered_bits(200, 36)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def tick_texts(display):
    display.figure_.savefig(io.BytesIO())
    return [label.get_text() for label in display.ax_.get_xticklabels()]


@pytest.mark.parametrize("kind", [*ESTIMATORS, *DEEP, *CLASSIFIERS])
def test_filters_are_tiled_strongest_first_on_the_given_axes(kind):
    model, ax = quick(kind, 4, n_iter=2).fit(IMAGES, LABELS), pyplot.subplots()[1]
    display = plot.FilterDisplay.from_estimator(model, ax=ax)
    weights = model.components_ if hasattr(model, "components_") else model.coefs_[0].T
    weakest = weights[(weights**2 @ model._variance).argmin()]
    assert display.ax_ is ax
    assert_allclose(display.image_.get_array()[:, -6:].ravel(), weakest / abs(weakest).max())


@pytest.mark.parametrize(("side", "n_statistics"), [(6, 2), (8, 1)])
def test_filters_of_grey_images_show_the_unit_that_rises_with_the_pixel(side, n_statistics):
    images = np.random.default_rng(0).integers(17, size=(200, side * side))
    model = quick(RestrictedBoltzmannMachine, 1, n_iter=2).fit(images)
    display = plot.FilterDisplay.from_estimator(model)
    assert_allclose(display.rows, model.components_[:, ::n_statistics])


def test_couplings_of_grey_pixels_keep_their_signs():
    model = quick(BoltzmannMachine, 0, n_iter=2).fit(load_digits().data[:200])
    assert_allclose(plot.CouplingDisplay.from_estimator(model).couplings, model.visible_couplings_)


def test_samples_are_those_of_the_model():
    model = quick(RestrictedBoltzmannMachine).fit(IMAGES)
    display = plot.SampleDisplay.from_estimator(model, n_samples=16, image_shape=(4, 9))
    assert_array_equal(display.image_.get_array()[5:9, :9].ravel(), model.sample(16)[4])
    with pytest.raises(ValueError, match="36 cells"):
        plot.SampleDisplay.from_estimator(model, image_shape=(5, 5))


def test_a_table_is_drawn_with_the_names_of_its_columns_and_levels():
    frame = animals()
    model = quick(BoltzmannMachine).fit(frame)
    assert tick_texts(plot.SampleDisplay.from_estimator(model)) == list(frame)
    units = tick_texts(plot.FilterDisplay.from_estimator(model))
    assert units[2:6] == ["species = hen", "mass", "mass, squared", "days"]
    display = plot.CouplingDisplay.from_estimator(model)
    assert_allclose(display.image_.get_array(), model.coupling_strengths())


def test_couplings_keep_their_signs_and_names_stay_text():
    names = ["$\\frac{$", "cost in $ or $", "_c"]
    model = BoltzmannMachine(0).fit(pd.DataFrame(IMAGES[:, :3], columns=names))
    display = plot.CouplingDisplay.from_estimator(model)
    assert tick_texts(display) == names
    assert_allclose(display.image_.get_array(), model.visible_couplings_)


def test_the_training_curve_holds_the_scored_epochs():
    model = quick(RestrictedBoltzmannMachine, n_iter=80).fit(IMAGES)
    history = pd.DataFrame(model.history_).dropna()[["epoch", "validation_score"]]
    assert_allclose(plot.TrainingCurveDisplay.from_estimator(model).line_.get_xydata(), history)
    with pytest.raises(ValueError, match="early_stopping=True"):
        plot.TrainingCurveDisplay.from_estimator(model.set_params(early_stopping=False).fit(IMAGES))


def test_moments_of_a_trained_model_lie_nearer_the_diagonal():
    def distance(n_iter):
        model = quick(RestrictedBoltzmannMachine, n_iter=n_iter, n_gibbs_steps=5).fit(IMAGES)
        points = plot.MomentDisplay.from_estimator(model, IMAGES).ax_.collections[0].get_offsets()
        assert_allclose(points[:, 0], np.corrcoef(IMAGES.T)[np.triu_indices(36, 1)], atol=1e-9)
        return abs(np.diff(points)).mean()

    assert distance(200) < distance(1) / 2


def test_a_missing_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="'plot' extra"):
        plot.SampleDisplay(IMAGES).plot()
