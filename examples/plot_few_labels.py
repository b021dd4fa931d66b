"""
Learning from few labels
========================

Unlabelled rows teach a generative classifier what the data looks like, so that a few labels
go further. The same model can then draw each class.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC

from skbm import RBMClassifier
from skbm.plot import SampleDisplay

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
counts, ours, peer = [20, 50, 150], [], []
for count in counts:
    X_few, X_rest, y_few, _ = train_test_split(
        X_train, y_train, train_size=count, stratify=y_train, random_state=0
    )
    model = RBMClassifier(128, n_iter=100, random_state=0).fit(X_few, y_few, X_unlabelled=X_rest)
    ours.append(model.score(X_test, y_test))
    peer.append(SVC().fit(X_few, y_few).score(X_test, y_test))

figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3.6), layout="constrained")
left.plot(counts, ours, "o-", label="RBMClassifier, with unlabelled rows")
left.plot(counts, peer, "o-", label="SVC")
left.set(xlabel="Labelled rows", ylabel="Test accuracy")
left.legend()
samples = np.vstack([model.sample(6, y=digit, n_burn_in=100) for digit in range(6)])
SampleDisplay(samples, image_shape=(8, 8)).plot(right, vmin=0, vmax=16)
right.set_title("Samples of classes 0 to 5")
plt.show()
