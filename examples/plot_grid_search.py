"""
Tuning features in a pipeline
=============================

The machine is a pipeline step, so ``GridSearchCV`` tunes it by the accuracy of the classifier
behind it.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import Pipeline

from skbm import RestrictedBoltzmannMachine

X, y = load_digits(return_X_y=True)
classifier, folds = LogisticRegression(max_iter=500), KFold(2, shuffle=True, random_state=0)
rbm = RestrictedBoltzmannMachine(n_iter=80, random_state=0)
sizes = [16, 64, 256]
search = GridSearchCV(
    Pipeline([("rbm", rbm), ("classifier", classifier)]),
    {"rbm__n_components": sizes},
    cv=folds,
    refit=False,
).fit(X, y)
print(search.best_params_)

figure, ax = plt.subplots(layout="constrained")
ax.semilogx(sizes, search.cv_results_["mean_test_score"], "o-", base=2, label="RBM features")
raw = cross_val_score(classifier, X / 16, y, cv=folds).mean()
ax.axhline(raw, color="grey", linestyle="--", label="Pixels")
ax.set(xlabel="Hidden units", ylabel="Cross-validated accuracy")
ax.set_xticks(sizes, map(str, sizes))
ax.legend()
plt.show()
