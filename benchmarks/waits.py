"""What users wait for: every estimator's main calls, with every setting at its default."""

from functools import partial

import numpy as np
from common import arguments, cpu_timed, header, load_bits, load_pixels, row
from scipy import sparse
from sklearn.base import is_classifier, is_regressor
from tables import load

import skbm

SIZES = 500, 5000
#: Scores and fills are of this many rows.
N_ASKED = 500
ESTIMATORS = {
    "RBM": skbm.RestrictedBoltzmannMachine,
    "BM": skbm.BoltzmannMachine,
    "SBN": skbm.SigmoidBeliefNetwork,
    "DBM": skbm.DeepBoltzmannMachine,
    "DBN": skbm.DeepBeliefNetwork,
    **{
        name: getattr(skbm, name)
        for name in (
            *("NADE", "RBMClassifier", "DeepBeliefClassifier", "RBMRegressor"),
            *("DeepBeliefRegressor", "BoltzmannImputer", "BoltzmannOutlierDetector"),
            "PatchFeatures",
        )
    },
}


def with_missing(X, share):
    hidden = np.random.default_rng(0).random(X.shape) < share
    if hasattr(X, "mask"):
        return X.mask(hidden)
    return np.where(hidden, np.nan, X.toarray() if sparse.issparse(X) else X)


def inputs(folder):
    """Return rows and a numeric target for each kind of input."""
    bits = load_bits(folder / "density" / "baudio.npz")[0].astype(np.float32)
    loans = load("modeldata", "lending_club")
    mixed, rate = loans.drop(columns=["int_rate", "sub_grade"]), loans["int_rate"].to_numpy()
    books = load_bits(folder / "density" / "book.npz")
    books = np.vstack(books).astype(np.float32)
    return {
        "binary": (bits[:, 20:], bits[:, :20].sum(axis=1)),
        "mixed": (mixed, rate),
        "incomplete": (with_missing(mixed, 0.1), rate),
        "sparse": (sparse.csr_array(books[:, 100:]), books[:, :100].sum(axis=1)),
    }


def waits(model, X, y):
    """Return the seconds of each call that the model has, and milliseconds for one row."""
    y = y > np.median(y) if is_classifier(model) else y
    asked = X[:N_ASKED], y[:N_ASKED]
    is_supervised = is_classifier(model) or is_regressor(model)
    is_imputer = isinstance(model, skbm.BoltzmannImputer)
    calls = [
        ("fit", X, y),
        ("score", *asked) if is_supervised else ("score_samples", asked[0]),
        ("sample", 1000),
        ("transform" if is_imputer else "impute", with_missing(asked[0], 0.1)),
    ]
    seconds = [
        cpu_timed(getattr(model, name), *given)[1] if hasattr(model, name) else np.nan
        for name, *given in calls
    ]
    one_row = partial(model.predict if hasattr(model, "predict") else model.transform, X[:1])
    return [*seconds, 1e3 * min(cpu_timed(one_row)[1] for _ in range(5))]


if __name__ == "__main__":
    parsed = arguments(__doc__, ESTIMATORS)
    tables = inputs(parsed.data)
    header("Estimator", "Input", "`fit`", "First score", "`sample`", "`impute`", "One row, ms")
    for part in parsed.parts:
        images = {"images": load_pixels(parsed.data, "train")}
        for kind, (X, y) in (images if part == "PatchFeatures" else tables).items():
            if part == "NADE" and kind == "sparse":
                # It refuses so many columns.
                continue
            times = [waits(ESTIMATORS[part](random_state=0), X[:n], y[:n]) for n in SIZES]
            cells = [
                "" if np.isnan(small) else f"{small:.1f}, {large:.1f}"
                for small, large in zip(*times, strict=True)
            ]
            row(part, kind, *cells)
