"""
Features from patches
=====================

A machine learns filters from 3 by 3 patches of digits. Their pooled responses need few labels.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

from skbm import PatchFeatures

X, y = load_digits(return_X_y=True)
patches = PatchFeatures(image_shape=(8, 8), random_state=0).fit(X[:300])
for name, features in (("Pixels", X / 16), ("Patch features", patches.transform(X))):
    accuracy = LogisticRegression().fit(features[:300], y[:300]).score(features[300:], y[300:])
    print(f"{name}: {accuracy:.3f}")

figure, axes = plt.subplots(4, 12, figsize=(8, 2.8), layout="constrained")
for ax, weights in zip(axes.flat, patches.filters_[::-1], strict=False):
    ax.imshow(weights[..., 0], cmap="RdBu_r")
    ax.axis("off")
plt.show()
