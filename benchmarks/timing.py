"""Side-by-side timing of equal work."""

import time
from collections import Counter
from unittest import mock

import numpy as np
from common import header, row, timed

from skbm import _ops as ops

FIXED = {"n_gibbs_steps": 1, "early_stopping": False, "random_state": 0}


def best_times(*functions, repeats=5):
    """Run the functions in turn, several times over, and return each one's best time."""
    times = []
    for _ in range(repeats):
        for function in functions:
            # Let the last function's BLAS threads stop spinning.
            time.sleep(0.1)
            times.append(timed(function)[1])
    return np.reshape(times, (repeats, -1)).min(axis=0)


def products(counts):
    """Return a function that does only these products, keyed (rows, inner, columns, dtype)."""
    work = [
        (np.ones((m, k), dtype), np.ones((k, n), dtype), np.empty((m, n), dtype), count)
        for (m, k, n, dtype), count in counts.items()
    ]

    def run():
        for left, right, out, count in work:
            for _ in range(count):
                np.matmul(left, right, out)

    return run


def products_of(function):
    """Return the products with weight matrices that a call makes, as `products` does."""
    shapes, matmul = [], ops.matmul

    def counted(left, right, out=None):
        shapes.append((left.size // left.shape[-1], *right.shape, np.result_type(left, right)))
        return matmul(left, right, out)

    with mock.patch.object(ops, "matmul", counted):
        function()
    return products(Counter(shapes))


def rounded(number):
    return f"{float(f'{number:.3g}'):,g}"


def compare(name, ours, bare, repeats=5, scale=1, **others):
    """Print our time, the fastest peer's, and that of the bare products, in milliseconds."""
    mine, least, *theirs = best_times(ours, bare, *others.values(), repeats=repeats) * 1e3 / scale
    best = int(np.argmin(theirs))
    peer = f"{rounded(theirs[best])} ({list(others)[best]})"
    row(name, rounded(mine), peer, f"{theirs[best] / mine:.2f}", rounded(least))


def compare_header(title):
    header(title, "skbm, ms", "Fastest peer, ms", "Speed-up", "Products alone, ms")
