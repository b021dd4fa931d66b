"""
Mean field against Gibbs sampling
=================================

With couplings among hidden units, the posterior has no closed form. Mean field treats the units
as independent, so it sees no correlation for those couplings to explain, and they stay smaller.
Gibbs sampling has no such bias, but is noisier.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from skbm import BoltzmannMachine
from skbm.plot import CouplingDisplay

train, test = train_test_split(load_digits().data > 7, test_size=300, random_state=0)
figure, axes = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
for ax, inference in zip(axes, ["mean-field", "gibbs"], strict=True):
    model = BoltzmannMachine(10, lateral="hidden", inference=inference, n_iter=50, random_state=0)
    model.fit(train)
    CouplingDisplay(model.hidden_couplings_, label="Hidden coupling").plot(ax, vmin=-4, vmax=4)
    ax.set_title(f"{inference}: {model.score(test):.2f} nats")
plt.show()
