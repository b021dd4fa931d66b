"""
Synthesising a table
====================

A table of diabetes patients (Efron et al. 2004) holds labels, whole numbers and decimals.
Samples keep each column's range and grid, and the relations between columns.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_diabetes

from skbm import NADE
from skbm.diagnostics import memorisation

table = load_diabetes(as_frame=True, scaled=False).frame.rename(columns={"target": "progress"})
table["sex"] = table["sex"].map({1: "first", 2: "second"})
train, held_out = table[:350], table[350:]
model = NADE(random_state=0).fit(train)
samples = model.sample(len(train))
print(samples.head())
print(f"Nearer than held-out rows: {memorisation(model, train, held_out).closer_share:.0%}")

figure, axes = plt.subplots(2, 4, figsize=(10, 5), layout="constrained")
pairs = [("s1", "s2"), ("s3", "s4"), ("bmi", "progress"), ("age", "bp")]
for (above, below), (x, y) in zip(axes.T, pairs, strict=True):
    above.hist([train[y], samples[y]], 15, label=["Real", "Sampled"])
    above.set(xlabel=y, yticks=[])
    for rows in (train, samples):
        below.scatter(rows[x], rows[y], s=5, alpha=0.6)
    below.set(xlabel=x, ylabel=y)
axes[0, 0].legend()
plt.show()

# %%
# Conditions can be values, ranges or sets.
print(model.sample(5, given={"sex": "first", "age": (60, None)}))
