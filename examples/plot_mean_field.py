"""
Mean field against Gibbs sampling
=================================

With couplings among hidden units the posterior has no closed form. Mean field treats the units
as independent. That is accurate while the couplings are weak, but locks onto one mode once they
are strong. Gibbs sampling has no such bias, at the price of noise in training.
"""

import itertools

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import softmax

from skbm import BoltzmannMachine

rng = np.random.default_rng(0)
weights, lateral = rng.normal(0, 0.7, (8, 12)), np.triu(rng.normal(size=(8, 8)), 1)
states = np.array(list(itertools.product([0, 1], repeat=8)))

figure, axes = plt.subplots(1, 2, figsize=(8, 4), layout="constrained", sharey=True)
for ax, strength in zip(axes, [0.5, 4], strict=True):
    couplings = strength * (lateral + lateral.T)
    bias = -(couplings.sum(axis=1) + weights.sum(axis=1)) / 2
    truth = BoltzmannMachine.from_parameters(
        weights, -weights.sum(axis=0) / 2, bias, hidden_couplings=couplings
    )
    X = truth.sample(3000, random_state=0)

    # Eight hidden units have few enough states to list.
    pair_terms = (states @ couplings * states).sum(axis=1) / 2
    posterior = softmax((X[:60] @ weights.T + bias) @ states.T + pair_terms, axis=1)
    ax.scatter(posterior @ states, truth.transform(X[:60]), s=6)
    ax.set(title=f"Couplings of size {strength}", xlabel="Exact posterior mean")

    for inference in ("mean-field", "gibbs"):
        model = BoltzmannMachine(
            8, lateral="hidden", inference=inference, n_iter=20, random_state=0
        )
        score = model.fit(X[:2000]).score(X[2000:])
        print(f"Size {strength}, trained by {inference}: {truth.score(X[2000:]) - score:.3f} short")
axes[0].set_ylabel("Mean field")
plt.show()
