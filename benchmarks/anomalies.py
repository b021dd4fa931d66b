"""Anomaly AUC beside nearest neighbours and IsolationForest."""

import numpy as np
from common import arguments, header, row
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

from skbm import BoltzmannOutlierDetector, RestrictedBoltzmannMachine


def oddness(train, test):
    scaled = StandardScaler().fit(train).transform
    return {
        "5 neighbours": NearestNeighbors().fit(scaled(train)).kneighbors(scaled(test))[0][:, -1],
        "`IsolationForest`": -IsolationForest(random_state=0).fit(train).score_samples(test),
        # It ranks as score_samples does, and needs no log Z.
        "RBM": RestrictedBoltzmannMachine(random_state=0).fit(train).free_energy(test),
        "Detector": -BoltzmannOutlierDetector(random_state=0).fit(train).score_samples(test),
    }


def compare(archive, contaminated):
    results = []
    for name in (key for key in archive if not key.startswith("y_")):
        X, y = archive[name], archive[f"y_{name}"]
        pool = np.flatnonzero((y == 0) | contaminated)
        train = np.random.default_rng(0).permutation(pool)[: len(pool) // 2]
        scores = oddness(X[train], np.delete(X, train, axis=0))
        if not results:
            header("Contaminated" if contaminated else "Clean", *scores)
        results.append([roc_auc_score(np.delete(y, train), each) for each in scores.values()])
        row(name, *(f"{area:.3f}" for area in results[-1]))
    row("Mean", *(f"{area:.3f}" for area in np.mean(results, axis=0)))


if __name__ == "__main__":
    parsed = arguments(__doc__, ["clean", "contaminated"])
    for part in parsed.parts:
        compare(np.load(parsed.data / "anomalies.npz"), part == "contaminated")
