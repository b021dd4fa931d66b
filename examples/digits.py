"""Fit the three models to scikit-learn's digits, score them, and classify their features."""

import time

from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from skbm import BoltzmannMachine, RestrictedBoltzmannMachine, SigmoidBeliefNetwork

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

print(f"{'Model':<28}{'Fit, s':>8}{'Held-out log-likelihood':>26}{'Accuracy':>10}")
for model_class in (RestrictedBoltzmannMachine, BoltzmannMachine, SigmoidBeliefNetwork):
    model = model_class(random_state=0)
    start = time.perf_counter()
    pipeline = make_pipeline(model, LogisticRegression(max_iter=1000)).fit(X_train, y_train)
    seconds = time.perf_counter() - start
    log_likelihood, accuracy = model.score(X_test), pipeline.score(X_test, y_test)
    print(f"{model_class.__name__:<28}{seconds:>8.1f}{log_likelihood:>26.1f}{accuracy:>10.3f}")
