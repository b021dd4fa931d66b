"""
Choosing a model by likelihood
==============================

``score`` is a normalised log-likelihood, so models of different kinds compare directly, and
without labels. The curves are the rougher scores that early stopping sees.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from skbm import BoltzmannMachine, RestrictedBoltzmannMachine, SigmoidBeliefNetwork
from skbm.plot import TrainingCurveDisplay

train, test = train_test_split(load_digits().data > 7, test_size=300, random_state=0)
models = {
    "Ising model": BoltzmannMachine(0),
    "RBM, 6 units": RestrictedBoltzmannMachine(6, n_iter=80),
    "RBM, 48 units": RestrictedBoltzmannMachine(48, n_iter=80),
    "SBN, 12 units": SigmoidBeliefNetwork(12, n_iter=80),
    "Autoregressive SBN": SigmoidBeliefNetwork(6, autoregressive=True, n_iter=80),
}
scores = [model.set_params(random_state=0).fit(train).score(test) for model in models.values()]

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
left.plot(scores, list(models), "o")
left.set_xlabel("Test log-likelihood, nats")
left.grid(axis="y")
for name, model in list(models.items())[1:]:
    TrainingCurveDisplay.from_estimator(model, ax=right, label=name)
plt.show()
