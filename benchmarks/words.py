"""Features of word counts under a default LogisticRegression."""

import numpy as np
from common import arguments, cpu_timed, header, row
from scipy import sparse
from sklearn.decomposition import NMF, LatentDirichletAllocation, TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import FunctionTransformer

from skbm import RestrictedBoltzmannMachine

STEPS = {
    "raw": FunctionTransformer(),
    "svd-64": TruncatedSVD(64, random_state=0),
    "nmf-64": NMF(64, random_state=0),
    "lda-64": LatentDirichletAllocation(64, random_state=0),
    "rbm-64": RestrictedBoltzmannMachine(64, random_state=0),
    "rbm-256": RestrictedBoltzmannMachine(random_state=0),
}

if __name__ == "__main__":
    parsed = arguments(__doc__, STEPS)
    archive = np.load(parsed.data / "newsgroups.npz")
    counts = [sparse.csr_array(archive[split].astype(float)) for split in ("train", "test")]
    tfidf = list(map(TfidfTransformer().fit(counts[0]).transform, counts))
    header("Features", "From counts", "From TF-IDF", "CPU seconds")
    for part in parsed.parts:
        accuracies = []
        for train, test in (counts, tfidf):
            features, seconds = cpu_timed(STEPS[part].fit_transform, train)
            classifier = LogisticRegression().fit(features, archive["y_train"])
            accuracies.append(classifier.score(STEPS[part].transform(test), archive["y_test"]))
        row(part, *(f"{accuracy:.3f}" for accuracy in accuracies), f"{seconds:.1f}")
