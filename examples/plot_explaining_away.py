"""
Explaining away and wake-sleep
==============================

A burglar or an earthquake sets off an alarm. Once it rings, one cause makes the other less
likely. A factorial recognition network cannot express that, so plain wake-sleep learns from
the wrong posterior. Reweighting its draws corrects them.
"""

import matplotlib.pyplot as plt
import numpy as np

from skbm import SigmoidBeliefNetwork
from skbm.plot import FilterDisplay

# The columns are an alarm and news of an earthquake; the causes are a burglar and a quake.
world = SigmoidBeliefNetwork.from_parameters([[[12, 12], [0, 12]]], [[-7, -7], [-3, -3]])
print("Burglar, given the alarm and no news:", world.transform([[1, 0]])[0, 0].round(2))
print("Burglar, given the alarm and the news:", world.transform([[1, 1]])[0, 0].round(2))

# %%
# On a larger scale: horizontal and vertical bars overlap, and compete to explain a lit pixel.
rng = np.random.default_rng(0)
bars = rng.random((2, 3000, 5)) < 0.2
images = (bars[0][:, :, None] | bars[1][:, None, :]).reshape(-1, 25)

figure, axes = plt.subplots(2, 1, figsize=(8, 2.6), layout="constrained")
for ax, algorithm in zip(axes, ["wake-sleep", "rws"], strict=True):
    model = SigmoidBeliefNetwork(12, algorithm=algorithm, n_iter=60, random_state=0)
    model.fit(images[:2500])
    FilterDisplay.from_estimator(model, image_shape=(5, 5), ax=ax)
    ax.set_title(f"{algorithm}: {model.score(images[2500:]):.2f} nats")
plt.show()
