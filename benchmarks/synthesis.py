"""Samples of real tables, beside a Gaussian copula, sequential trees, arfpy and nrgboost."""

from contextlib import redirect_stdout
from io import StringIO

import numpy as np
import pandas as pd
from common import arguments, cpu_timed, header, row
from scipy import stats
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.model_selection import cross_val_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tables import REPORTED, load_named

from skbm import NADE, RestrictedBoltzmannMachine, SigmoidBeliefNetwork


def is_label(column):
    return isinstance(column.dtype, pd.CategoricalDtype)


def as_numbers(frame):
    return frame.apply(lambda column: column.cat.codes if is_label(column) else column)


def copula(train, n):
    rng, numbers = np.random.default_rng(0), as_numbers(train)
    scores = stats.norm.ppf(numbers.rank() / (len(train) + 1))
    correlation = np.nan_to_num(pd.DataFrame(scores).corr(), nan=0) + 1e-6 * np.eye(train.shape[1])
    ranks = stats.norm.cdf(rng.multivariate_normal(0 * scores[0], correlation, n)) * len(train)
    pairs = zip(train, ranks.T.astype(int), strict=True)
    return pd.DataFrame({name: train[name].sort_values().array[at] for name, at in pairs})


def sequential_trees(train, n):
    """Each cell is that of a training row in the same leaf of a tree on the earlier columns."""
    rng, numbers = np.random.default_rng(0), as_numbers(train).to_numpy(float)
    donors = rng.integers(len(train), size=(n, train.shape[1]))
    for at in range(1, train.shape[1]):
        kind = DecisionTreeClassifier if is_label(train.iloc[:, at]) else DecisionTreeRegressor
        tree = kind(min_samples_leaf=5, random_state=0).fit(numbers[:, :at], numbers[:, at])
        leaves, drawn = tree.apply(numbers[:, :at]), numbers[donors[:, :at], np.arange(at)]
        donors[:, at] = [rng.choice(np.flatnonzero(leaves == leaf)) for leaf in tree.apply(drawn)]
    return pd.DataFrame({name: train[name].array[donors[:, at]] for at, name in enumerate(train)})


def arfpy(train, n):
    from arfpy.arf import arf

    np.in1d = np.isin  # arfpy 0.1.1 calls a function that NumPy 2.4 has removed.  # noqa: NPY201
    with redirect_stdout(StringIO()):
        # It looks columns up by position, which pandas 3 allows only if they are numbered.
        forest = arf(train.set_axis(range(train.shape[1]), axis=1), random_state=0)
        forest.forde()
        return forest.forge(n).set_axis(train.columns, axis=1)


def nrgboost(train, n):
    from nrgboost import Dataset, NRGBooster

    # A tenth of its default chains and trees: the defaults take many minutes a table.
    settings = {"num_trees": 50, "shrinkage": 0.3, "num_model_samples": 8000, "num_threads": 1}
    return NRGBooster.fit(Dataset(train), settings, seed=0).sample(n, num_threads=1, seed=0)


def ours(model):
    return lambda train, n: model.set_params(random_state=0).fit(train).sample(n)


def measures(train, test, samples, target):
    samples = samples[train.columns].astype({k: c.dtype for k, c in train.items() if is_label(c)})
    trees = HistGradientBoostingClassifier(max_iter=60, random_state=0)
    both, is_sample = pd.concat([test, samples]), np.repeat([0, 1], [len(test), len(samples)])
    auc = cross_val_score(trees, both, is_sample, cv=3, scoring="roc_auc").mean()
    distances = [
        abs(test[name].value_counts(True) - samples[name].value_counts(True)).sum() / 2
        if is_label(test[name])
        else stats.ks_2samp(test[name], samples[name]).statistic
        for name in train
    ]
    trees.fit(samples.drop(columns=target), samples[target])
    accuracy = trees.score(test.drop(columns=target), test[target])
    points = [pd.get_dummies(rows, dtype=float) for rows in (train, samples, test)]
    scale = (2 * train.std(numeric_only=True)).reindex(points[0].columns).fillna(2**0.5) + 1e-9
    drawn, held_out = (
        pairwise_distances_argmin_min(rows / scale, points[0] / scale)[1] for rows in points[1:]
    )
    nearer = stats.mannwhitneyu(held_out, drawn).statistic / len(drawn) / len(held_out)
    return auc, np.mean(distances), accuracy, nearer


MODELS = {
    "copula": copula,
    "trees": sequential_trees,
    "arfpy": arfpy,
    "nrgboost": nrgboost,
    "RBM": ours(RestrictedBoltzmannMachine()),
    "SBN": ours(SigmoidBeliefNetwork(32, autoregressive=True)),
    "NADE": ours(NADE()),
}

if __name__ == "__main__":
    header("Model", *REPORTED, "Mean AUC", "Marginal distance", "Accuracy", "Nearer", "CPU seconds")
    for part in arguments(__doc__, MODELS, data=False).parts:
        results = []
        for name, (*_, target) in REPORTED.items():
            table = load_named(name, 3000)
            table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
            train, test = table[::2].reset_index(drop=True), table[1::2]
            samples, seconds = cpu_timed(MODELS[part], train, len(test))
            results.append([*measures(train, test, samples, target), seconds])
        *means, seconds = np.mean(results, axis=0)
        areas = [f"{result[0]:.2f}" for result in results]
        row(part, *areas, *(f"{mean:.3f}" for mean in means), f"{seconds:.1f}")
