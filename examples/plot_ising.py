"""
Recovering Ising couplings
==========================

Spins in a ring are correlated with every other spin, but coupled only to their neighbours.
A machine with no hidden units finds the couplings behind the correlations.
"""

import matplotlib.pyplot as plt
import numpy as np

from skbm import BoltzmannMachine
from skbm.plot import CouplingDisplay

ring = np.roll(np.diag([0.8] * 9 + [-0.8] * 3), 1, axis=1)
truth = BoltzmannMachine.from_parameters(
    intercept_visible=np.zeros(12), visible_couplings=ring + ring.T, visible_units="spin"
)
spins = truth.sample(3000, random_state=0)
model = BoltzmannMachine(0).fit(spins)
print(f"Largest error: {abs(model.visible_couplings_ - truth.visible_couplings_).max():.2f}")

figure, axes = plt.subplots(1, 3, figsize=(11, 3), layout="constrained")
CouplingDisplay.from_estimator(truth, ax=axes[0])
CouplingDisplay(np.corrcoef(spins.T) - np.eye(12), label="Correlation").plot(axes[1])
CouplingDisplay.from_estimator(model, ax=axes[2])
for ax, title in zip(axes, ["Truth", "What the data shows", "Recovered"], strict=True):
    ax.set_title(title)
plt.show()
