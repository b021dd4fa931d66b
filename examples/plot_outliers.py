"""
Finding odd rows and cells
==========================

Two cells of a table of diabetes patients (Efron et al. 2004) are corrupted. One is a slipped
decimal point. The other is an ordinary value that does not fit the rest of its row.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_diabetes

from skbm import BoltzmannOutlierDetector

table = load_diabetes(as_frame=True, scaled=False).frame.rename(columns={"target": "progress"})
table["sex"] = table["sex"].map({1: "first", 2: "second"})
table.loc[10, "bmi"] *= 10
table.loc[20, "s2"] += 100
detector = BoltzmannOutlierDetector(random_state=0).fit(table)
oddest = detector.score_samples(table).argsort()[:8]

figure, ax = plt.subplots(figsize=(7, 3.4), layout="constrained")
image = ax.imshow(-detector.score_cells(table.iloc[oddest]), cmap="Reds", vmin=0)
ax.set_xticks(range(table.shape[1]), table.columns, rotation=45)
ax.set_yticks(range(len(oddest)), [f"Row {row}" for row in oddest])
figure.colorbar(image, label="Surprise, nats")
plt.show()
