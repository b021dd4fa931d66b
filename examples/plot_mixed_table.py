"""
Filling and synthesising a mixed table
======================================

Text, numbers and missing values go in as they are, and come back in the same form.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_iris

from skbm import RestrictedBoltzmannMachine
from skbm.plot import MomentDisplay

iris = load_iris()
table = np.column_stack([iris.data.astype(object), iris.target_names[iris.target]])
missing = np.random.default_rng(0).random(table.shape) < 0.15
rbm = RestrictedBoltzmannMachine(64, random_state=0).fit(np.where(missing, None, table))
print(rbm.visible_units_)

filled = rbm.impute(np.where(missing, None, table))
print(f"Species filled in correctly: {(filled == table)[missing[:, 4], 4].mean():.0%}")

# %%
# New rows should share the data's structure.
samples = rbm.sample(300)
figure, axes = plt.subplots(1, 3, figsize=(10, 3.4), layout="constrained")
for ax, rows, title in zip(axes[:2], [table, samples], ["Data", "Samples"], strict=True):
    for species in iris.target_names:
        ax.scatter(*rows[rows[:, 4] == species, 2:4].T, s=10, label=species)
    ax.set(title=title, xlabel="Petal length, cm", xlim=(0, 8), ylim=(-0.5, 3))
axes[0].set_ylabel("Petal width, cm")
axes[0].legend()
MomentDisplay.from_estimator(rbm, table, ax=axes[2])
plt.show()
