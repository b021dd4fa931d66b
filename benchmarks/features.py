"""Accuracy of a default LogisticRegression on our features, and on the alternatives."""

import numpy as np
from common import arguments, cpu_timed, header, row
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedStratifiedKFold, cross_validate
from sklearn.neural_network import BernoulliRBM
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from skbm import BoltzmannMachine, RestrictedBoltzmannMachine, SigmoidBeliefNetwork


def untrained(n_components):
    return RestrictedBoltzmannMachine(n_components, n_iter=1, learning_rate=1e-9, random_state=0)


def cross_validated(steps, X, y):
    folds = RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=0)
    result = cross_validate(make_pipeline(*steps, LogisticRegression()), X, y, cv=folds)
    accuracy = result["test_score"].mean()
    error = np.sqrt(accuracy * (1 - accuracy) / len(y))
    return f"{accuracy:.3f} ± {error:.3f}", f"{result['fit_time'].mean():.1f}"


def digits(_):
    header("Digits, 0 to 16", "Accuracy", "Seconds")
    for name, steps in {
        "Raw pixels": [],
        "`PCA(40)`": [PCA(40)],
        "`BernoulliRBM()`, on pixels scaled to [0, 1]": [
            MinMaxScaler(),
            BernoulliRBM(random_state=0),
        ],
        "RBM, untrained": [untrained(256)],
        "RBM": [RestrictedBoltzmannMachine(random_state=0)],
        "BM": [BoltzmannMachine(random_state=0)],
        "SBN": [SigmoidBeliefNetwork(random_state=0)],
    }.items():
        row(name, *cross_validated(steps, *datasets.load_digits(return_X_y=True)))


def tables(_):
    header("Unscaled table", "`StandardScaler`", "RBM")
    for load in (datasets.load_iris, datasets.load_wine, datasets.load_breast_cancer):
        cells = [
            cross_validated([step], *load(return_X_y=True))[0]
            for step in (StandardScaler(), RestrictedBoltzmannMachine(random_state=0))
        ]
        row(load.__name__.removeprefix("load_"), *cells)


def mnist(folder):
    archive = np.load(folder / "mnist.npz")
    train, test = (archive[split].reshape(-1, 784) / np.float32(255) for split in ("train", "test"))
    header("MNIST, 0 to 1", "Accuracy", "Seconds")
    for name, step in {
        "Raw pixels": "passthrough",
        "`PCA(100)`": PCA(100),
        "`BernoulliRBM(500, batch_size=100, learning_rate=0.05)`": BernoulliRBM(
            500, batch_size=100, learning_rate=0.05, random_state=0
        ),
        "RBM 500, untrained": untrained(500),
        "RBM 500": RestrictedBoltzmannMachine(500, random_state=0),
        "RBM 500, sparse Bernoulli CD": RestrictedBoltzmannMachine(
            500,
            visible_units="bernoulli",
            algorithm="cd",
            sparsity_target=0.1,
            n_iter=15,
            early_stopping=False,
            random_state=0,
        ),
    }.items():
        pipeline, seconds = cpu_timed(
            make_pipeline(step, LogisticRegression()).fit, train, archive["y_train"]
        )
        accuracy = pipeline.score(test, archive["y_test"])
        row(
            name,
            f"{accuracy:.3f} ± {np.sqrt(accuracy * (1 - accuracy) / len(test)):.3f}",
            f"{seconds:.0f}",
        )


if __name__ == "__main__":
    PARTS = {"digits": digits, "tables": tables, "mnist": mnist}
    args = arguments(__doc__, PARTS)
    for part in args.parts:
        PARTS[part](args.data)
