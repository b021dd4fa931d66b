"""Accuracy of the classifiers: on digits, on MNIST, and on MNIST with few labels."""

from common import arguments, cpu_timed, header, load_pixels, row
from sklearn.datasets import load_digits
from sklearn.model_selection import StratifiedKFold, cross_val_score, train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from sklearn.utils.validation import has_fit_parameter

from skbm import DeepBeliefClassifier, RBMClassifier

#: Chosen with the last 10,000 training images as a validation split.
FIXED = {
    "visible_units": "bernoulli",
    "n_gibbs_steps": 1,
    "early_stopping": False,
    "random_state": 0,
}
TUNED = [
    RBMClassifier(
        2000, algorithm="cd", generative_weight=0.03, sparsity_target=0.05, n_iter=20, **FIXED
    ),
    DeepBeliefClassifier((1000, 500), sparsity_target=0.1, n_iter=10, n_fine_tune_iter=30, **FIXED),
]


def defaults():
    kinds = MLPClassifier, SVC, RBMClassifier, DeepBeliefClassifier
    return [kind(random_state=0) for kind in kinds]


def digits(_):
    header("Raw digits, defaults", "Accuracy")
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    for model in defaults():
        scores = cross_val_score(model, *load_digits(return_X_y=True), cv=folds)
        row(type(model).__name__, f"{scores.mean():.3f}")


def few(folder):
    (X, y), test = load_pixels(folder, "train"), load_pixels(folder, "test")
    header("Labels", *(type(model).__name__ for model in defaults()))
    for count in (100, 1000):
        X_few, rest, y_few, _ = train_test_split(X, y, train_size=count, stratify=y, random_state=0)
        cells = []
        for model in defaults():
            extra = {"X_unlabelled": rest} if has_fit_parameter(model, "X_unlabelled") else {}
            cells.append(f"{model.fit(X_few, y_few, **extra).score(*test):.3f}")
        row(count, *cells)


def mnist(folder):
    header("MNIST", "Test error", "Fit, CPU seconds")
    for model in TUNED:
        seconds = cpu_timed(model.fit, *load_pixels(folder, "train"))[1]
        error = 1 - model.score(*load_pixels(folder, "test"))
        row(type(model).__name__, f"{error:.2%}", f"{seconds:.0f}")


if __name__ == "__main__":
    PARTS = {part.__name__: part for part in (digits, few, mnist)}
    args = arguments(__doc__, PARTS)
    for part in args.parts:
        PARTS[part](args.data)
