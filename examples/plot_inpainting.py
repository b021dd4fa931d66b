"""
Inpainting and anomalies
========================

A model of whole rows answers two more questions: what belongs in a missing cell, and which rows
do not belong at all.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from skbm import RestrictedBoltzmannMachine
from skbm.plot import SampleDisplay

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
rbm = RestrictedBoltzmannMachine(128, n_iter=150, random_state=0).fit(X_train[y_train != 4])

# %%
# NaN marks the cells to fill. ``impute`` gives their mean, or with ``draw=True`` a draw.
whole = X_test[y_test != 4][:12]
masked = np.where(np.arange(64) >= 40, np.nan, whole)
pictures = {"Given": masked, "Filled": rbm.impute(masked), "True": whole}
figure, axes = plt.subplots(3, 1, figsize=(8, 3.3), layout="constrained")
for ax, (title, rows) in zip(axes, pictures.items(), strict=True):
    SampleDisplay(rows, image_shape=(8, 8)).plot(ax, vmin=0, vmax=16)
    ax.set_title(title)

# %%
# The model has never seen a 4. Free energy ranks rows as the likelihood does, without log Z.
energy = rbm.free_energy(X_test)
figure, ax = plt.subplots(layout="constrained")
ax.hist([energy[y_test != 4], energy[y_test == 4]], 40, stacked=True, label=["Other digits", "4"])
ax.set(xlabel="Free energy", ylabel="Rows", title=f"AUC {roc_auc_score(y_test == 4, energy):.2f}")
ax.legend()
plt.show()
