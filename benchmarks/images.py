"""PatchFeatures beside k-means filters in the same pipeline, under a default LogisticRegression."""

import numpy as np
from common import arguments, header, load_bits, load_pixels, row, timed
from sklearn.cluster import MiniBatchKMeans
from sklearn.linear_model import LogisticRegression

from skbm import PatchFeatures


class KMeansFeatures(PatchFeatures):
    def _fitted_filters(self, model, patches):
        return MiniBatchKMeans(128, random_state=0).fit(patches).cluster_centers_.T


def mnist(folder, n_rows=None):
    (X, y), test = load_pixels(folder, "train"), load_pixels(folder, "test")
    return X[:n_rows], y[:n_rows], *test


def silhouettes(folder):
    path = folder / "density" / "caltech_silhouettes.npz"
    (train, test), archive = load_bits(path, ("train", "test")), np.load(path)
    return train, archive["y_train"], test, archive["y_test"]


SETS = {
    "mnist-10000": lambda folder: mnist(folder, 10_000),
    "silhouettes": silhouettes,
    "mnist": mnist,
}

if __name__ == "__main__":
    parsed = arguments(__doc__, SETS)
    header("Images", "Pixels", "k-means filters", "`PatchFeatures`", "Its seconds")
    for part in parsed.parts:
        train, y_train, test, y_test = SETS[part](parsed.data)
        accuracies = [LogisticRegression().fit(train, y_train).score(test, y_test)]
        for kind in (KMeansFeatures, PatchFeatures):
            step = kind(random_state=0)
            (features, first), (tested, second) = (
                timed(step.fit_transform, train),
                timed(step.transform, test),
            )
            accuracies.append(LogisticRegression().fit(features, y_train).score(tested, y_test))
        row(part, *(f"{accuracy:.4f}" for accuracy in accuracies), f"{first + second:.1f}")
