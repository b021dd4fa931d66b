"""
Filling a table
===============

A fifth of the cells in a table of diabetes patients (Efron et al. 2004) are hidden, and then
filled, with an interval for each number.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes

from skbm import BoltzmannImputer

table = load_diabetes(as_frame=True, scaled=False).frame.rename(columns={"target": "progress"})
table["sex"] = table["sex"].map({1: "first", 2: "second"})
holed = table.mask(np.random.default_rng(0).random(table.shape) < 0.2)
imputer = BoltzmannImputer(random_state=0).fit(holed)
filled = imputer.transform(holed)

figure, axes = plt.subplots(1, 3, figsize=(10, 3.4), layout="constrained")
for ax, name in zip(axes, ["s2", "s4", "progress"], strict=True):
    hidden = holed[name].isna()
    truth = table[name][hidden]
    low, high = imputer.cell_distribution(holed[hidden], name).quantile([0.05, 0.95]).T
    ax.vlines(truth, low, high, color="lightgrey")
    ax.scatter(truth, filled[name][hidden], s=10, zorder=2)
    ax.axline([truth.min()] * 2, slope=1, color="black", linewidth=0.5)
    ax.set(xlabel=f"True {name}", title=f"{truth.between(low, high).mean():.0%} in 90% interval")
axes[0].set_ylabel("Fill")
plt.show()
