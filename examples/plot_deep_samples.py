"""
Samples from deep models
========================

``sample`` runs fresh, annealed chains, so these are not leftovers from training. The machine's
chains span all its layers; the belief network's span the top two, and one pass leads down.
On grey pixels the default is one Gibbs step an update, which serves features first.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

from skbm import DeepBeliefNetwork, DeepBoltzmannMachine
from skbm.plot import SampleDisplay

X = load_digits().data
figure, axes = plt.subplots(
    1, 2, figsize=(7, 3.8), layout="constrained", gridspec_kw={"wspace": 0.08}
)
for ax, model_class in zip(axes, [DeepBoltzmannMachine, DeepBeliefNetwork], strict=True):
    model = model_class((96, 48), n_iter=50, n_gibbs_steps=5, random_state=0).fit(X)
    SampleDisplay.from_estimator(model, n_samples=36, ax=ax)
    ax.set_title(model_class.__name__)
plt.show()
