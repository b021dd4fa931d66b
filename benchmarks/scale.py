"""Import time, memory on a large memory map, and a fit on a Dask cluster."""

import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
from common import arguments, header, likelihood, load_bits, row, timed

from skbm import DeepBeliefNetwork, RestrictedBoltzmannMachine

FIXED = {"n_gibbs_steps": 1, "early_stopping": False, "random_state": 0}


def imports(*_):
    code = (
        "import time, sklearn; start = time.perf_counter(); import skbm; "
        "print(time.perf_counter() - start)"
    )
    seconds = min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(5))
    print(f"\n`import skbm` adds {seconds:.3f} s to `import sklearn`.")


def measured(function, X):
    """Return seconds, and the most megabytes allocated at once, apart from the result."""
    seconds = timed(function, X)[1]
    tracemalloc.start()
    result = function(X)
    peak = tracemalloc.get_traced_memory()[1] - getattr(result, "nbytes", 0)
    tracemalloc.stop()
    return f"{seconds:.2f} s, {peak / 1e6:.0f} MB"


def memory(train, valid, _):
    header("uint8 memory map, 784 columns", "60,000 rows", "600,000 rows")
    rbm = RestrictedBoltzmannMachine(100, n_iter=1, **FIXED)
    dbn = DeepBeliefNetwork((100, 100), n_iter=1, fine_tune=False, **FIXED)
    with tempfile.TemporaryDirectory() as folder:
        X = np.memmap(Path(folder) / "rows", np.uint8, "w+", shape=(600_000, 784))
        for copy, part in enumerate(np.split(X, 10)):
            # Shifted, so that no two copies are merged as repeats.
            part[...] = np.roll(np.vstack([train, valid]), copy, axis=1)
        for name, call in {
            "RBM 100: `fit`, one epoch": rbm.fit,
            "`transform`": rbm.transform,
            "`free_energy`": rbm.free_energy,
            "DBN 100-100: `fit`, one epoch a layer": dbn.fit,
        }.items():
            row(name, measured(call, X[:60_000]), measured(call, X))


def cluster(train, _, test):
    import dask.array as da
    from distributed import Client, LocalCluster

    header("RBM 500, PCD-3, 10 epochs", "Test log-likelihood (by reverse AIS)")
    model = RestrictedBoltzmannMachine(500, n_iter=10, **FIXED | {"n_gibbs_steps": 3})
    row("One process", likelihood(model.fit(train), test, 10_000)[1])
    settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **settings) as workers, Client(workers):
        model.fit(da.from_array(train, chunks=(5000, -1)))
    row("Two workers, ten blocks", likelihood(model, test, 10_000)[1])


if __name__ == "__main__":
    PARTS = {part.__name__: part for part in (imports, memory, cluster)}
    args = arguments(__doc__, PARTS)
    splits = load_bits(args.data / "density" / "mnist_sampled.npz")
    for part in args.parts:
        PARTS[part](*splits)
