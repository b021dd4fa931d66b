"""Fills beside scikit-learn's imputers, and the coverage of multiple imputation."""

import numpy as np
import pandas as pd
from common import arguments, cpu_timed, header, row
from scipy import stats
from sklearn.ensemble import RandomForestRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer
from tables import REPORTED, load, load_named

from skbm import BoltzmannImputer

N_ROWS, N_REPETITIONS, N_IMPUTATIONS = 1000, 200, 5


def peer_fill(imputer, frame, scale):
    """Impute one-hot, scaled columns, then read off numbers and likeliest labels."""
    blocks = {
        name: ((column - column.mean()) / scale[name]).to_frame()
        if name in scale
        else pd.get_dummies(column, dtype=float).mask(column.isna())
        for name, column in frame.items()
    }
    wide = pd.concat(blocks, axis=1)
    wide[:] = imputer.fit_transform(wide.to_numpy())
    return pd.DataFrame(
        {
            name: wide[name].iloc[:, 0] * scale[name] + frame[name].mean()
            if name in scale
            else wide[name].idxmax(axis=1)
            for name in frame
        }
    )


def errors(filled, truth, missing, scale):
    """Root mean square error of the hidden numbers, and share of hidden labels that are wrong."""
    numeric = truth.columns.isin(scale.index)
    gaps = ((filled[scale.index] - truth[scale.index]) / scale).to_numpy(float)
    wrong = (filled != truth).to_numpy()[missing & ~numeric]
    return f"{np.sqrt(np.mean(gaps[missing[:, numeric]] ** 2)):.3f}, {wrong.mean():.1%}"


def compare(title, chances):
    header(title, "`KNNImputer`", "`IterativeImputer`", "With a forest", "skbm", "Seconds")
    for name in REPORTED:
        truth = load_named(name, N_ROWS)
        scale = truth.std(numeric_only=True).replace(0, 1)
        missing = np.random.default_rng(0).random(truth.shape) < chances(truth, scale)
        frame = truth.mask(missing)
        forest = RandomForestRegressor(30, max_features=0.4, random_state=0)
        peers = KNNImputer(), IterativeImputer(), IterativeImputer(forest, max_iter=3)
        runs = [cpu_timed(peer_fill, peer, frame, scale) for peer in peers]
        runs.append(cpu_timed(BoltzmannImputer(random_state=0).fit_transform, frame))
        cells = [errors(filled, truth, missing, scale) for filled, _ in runs]
        row(name, *cells, f"{runs[3][1]:.1f} (forest {runs[2][1]:.1f})")


def given_a_column(truth, scale):
    """The first numeric column is complete, and the higher it is, the more cells are missing."""
    driver = scale.index[0]
    return 0.4 * truth[[driver]].rank(pct=True).to_numpy() * (truth.columns != driver)


def slope(frame):
    fit = stats.linregress(frame["carat"], frame["price"])
    return fit.slope, fit.stderr**2


def coverage():
    diamonds = load("ggplot2", "diamonds")
    diamonds[["price", "carat"]] = np.log(diamonds[["price", "carat"]])
    truth, rng, results = slope(diamonds)[0], np.random.default_rng(0), []
    for _ in range(N_REPETITIONS):
        frame = diamonds.sample(200, random_state=rng)
        frame["price"] = frame["price"].mask(rng.random(200) < 0.8 * frame["carat"].rank(pct=True))
        imputers = [
            BoltzmannImputer(sample_posterior=True, random_state=int(seed))
            for seed in rng.integers(2**31, size=N_IMPUTATIONS)
        ]
        slopes, variances = np.transpose([slope(each.fit_transform(frame)) for each in imputers])
        # Rubin's rules.
        within, between = variances.mean(), (1 + 1 / N_IMPUTATIONS) * slopes.var(ddof=1)
        freedom = (N_IMPUTATIONS - 1) * (1 + within / between) ** 2
        half_width = stats.t.ppf(0.975, freedom) * np.sqrt(within + between)
        results.append((slopes.mean() - truth, half_width))
    biases, half_widths = np.transpose(results)
    header("Slope", "Bias", "Half-width", "Coverage")
    covered = np.mean(abs(biases) < half_widths)
    row(f"{truth:.3f}", f"{biases.mean():.3f}", f"{half_widths.mean():.3f}", f"{covered:.1%}")


if __name__ == "__main__":
    PARTS = {
        "random": lambda: compare("20% missing", lambda *_: 0.2),
        "dependent": lambda: compare("Missing given a column", given_a_column),
        "coverage": coverage,
    }
    for part in arguments(__doc__, PARTS, data=False).parts:
        PARTS[part]()
