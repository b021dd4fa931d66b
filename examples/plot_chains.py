"""
CD, PCD and tempering
=====================

The gradient needs samples from the model. Contrastive divergence takes them a step away from
the data, and never sees what the model puts elsewhere. Persistent chains roam further, and
tempering lets them cross between modes. With 12 hidden units every score here is exact.
"""

import matplotlib.pyplot as plt
import numpy as np

from skbm import RestrictedBoltzmannMachine

rng = np.random.default_rng(0)
prototypes = rng.random((6, 24)) < 0.5
train, test = (
    prototypes[rng.integers(6, size=1000)] ^ (rng.random((1000, 24)) < 0.05) for _ in "ab"
)

lengths = [10, 30, 100]
figure, ax = plt.subplots(layout="constrained")
for name, algorithm in {"CD-1": "cd", "PCD-1": "pcd", "Parallel tempering": "pt"}.items():
    model = RestrictedBoltzmannMachine(
        12, algorithm=algorithm, n_gibbs_steps=1, early_stopping=False, random_state=0
    )
    scores = [model.set_params(n_iter=n_iter).fit(train).score(test) for n_iter in lengths]
    ax.semilogx(lengths, scores, "o-", label=name)
flips = (test[:, None] != prototypes).sum(axis=2)
truth = np.log((0.05**flips * 0.95 ** (24 - flips)).mean(axis=1)).mean()
ax.axhline(truth, color="grey", linestyle="--", label="The true distribution")
ax.set(xlabel="Epochs", ylabel="Test log-likelihood, nats")
ax.set_xticks(lengths, map(str, lengths))
ax.legend()
plt.show()
