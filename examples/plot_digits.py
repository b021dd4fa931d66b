"""
Features, filters and samples
=============================

One fit on raw pixels gives features for a classifier, a likelihood, and new digits.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skbm import RestrictedBoltzmannMachine
from skbm.plot import FilterDisplay, SampleDisplay

X, y = load_digits(return_X_y=True)
rbm = RestrictedBoltzmannMachine(random_state=0)
pipeline = make_pipeline(rbm, LogisticRegression(max_iter=500)).fit(X[::2], y[::2])
print(f"Held-out accuracy: {pipeline.score(X[1::2], y[1::2]):.3f}")
print(f"Held-out log-likelihood: {rbm.score(X[1::2]):.1f} nats a row")

figure, axes = plt.subplots(
    1, 3, figsize=(9, 3.3), layout="constrained", gridspec_kw={"wspace": 0.08}
)
SampleDisplay(X[:36], image_shape=(8, 8)).plot(axes[0])
FilterDisplay.from_estimator(rbm, n_filters=36, ax=axes[1])
SampleDisplay.from_estimator(rbm, n_samples=36, ax=axes[2])
for ax, title in zip(axes, ["Data", "Filters", "Samples"], strict=True):
    ax.set_title(title)
plt.show()
