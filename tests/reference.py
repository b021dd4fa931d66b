"""Tiny models worked out state by state, straight from their definitions.

Nothing here uses skbm. A column is "bernoulli", "spin", "gaussian" or a number of
categories. Gaussian columns are integrated on a grid.
"""

import itertools
from dataclasses import dataclass

import numpy as np

STEP = 0.5
GRID = np.arange(-9, 9.01, STEP)

COLUMN_SETS = {
    "bernoulli": ["bernoulli"] * 4,
    "spin": ["spin"] * 4,
    "gaussian": ["gaussian"] * 2,
    "categorical": [3, 2, 3],
    "mixed": ["bernoulli", 3, "gaussian", "spin"],
}


def values_of(column):
    if isinstance(column, int):
        return np.arange(column, dtype=float)
    return {"bernoulli": np.array([0.0, 1]), "spin": np.array([-1.0, 1]), "gaussian": GRID}[column]


def all_rows(columns):
    return np.array(list(itertools.product(*map(values_of, columns))))


def all_bits(n):
    return np.array(list(itertools.product([0.0, 1], repeat=n))).reshape(2**n, n)


def to_units(rows, columns):
    return np.hstack(
        [
            np.eye(column)[cells.astype(int)] if isinstance(column, int) else cells[:, None]
            for cells, column in zip(np.transpose(rows), columns, strict=True)
        ]
    )


def owners(columns):
    """The column of each unit."""
    return np.repeat(np.arange(len(columns)), [c if isinstance(c, int) else 1 for c in columns])


def is_gaussian(columns):
    return np.array([columns[at] == "gaussian" for at in owners(columns)])


def column_arguments(columns):
    return {
        "visible_units": ["categorical" if isinstance(c, int) else c for c in columns],
        "categories": [c if isinstance(c, int) else None for c in columns],
    }


class Joint:
    """Everything that follows from `log_joint`, a (rows, hidden states) table."""

    def volume(self, cells=None):
        """The grid volume of one point, over all columns or the flagged ones."""
        gaussian = np.array([column == "gaussian" for column in self.columns])
        return STEP ** (gaussian if cells is None else gaussian & cells).sum()

    def log_prob(self, rows):
        return np.log(np.exp(self.log_joint(rows)).sum(axis=1))

    def completions(self, row):
        """Every way to fill the row's NaN cells, and the probability mass of each."""
        options = [
            values_of(column) if np.isnan(cell) else [cell]
            for cell, column in zip(row, self.columns, strict=True)
        ]
        rows = np.array(list(itertools.product(*options)))
        return rows, np.exp(self.log_prob(rows)) * self.volume(np.isnan(row))

    def log_marginal(self, row):
        return np.log(self.completions(row)[1].sum())

    def posterior(self, rows):
        joint = np.exp(self.log_joint(rows))
        return joint / joint.sum(axis=1, keepdims=True)

    def factorial(self, means):
        """The probability of each hidden state under independent units, for each row."""
        bits = all_bits(self.n_hidden)
        return np.prod(np.where(bits, means[:, None], 1 - means[:, None]), axis=2)

    def bound(self, rows, means):
        q = self.factorial(means)
        return (q * (self.log_joint(rows) - np.log(q.clip(1e-300)))).sum(axis=1)

    def draw(self, n_rows, rng):
        rows = all_rows(self.columns)
        mass = np.exp(self.log_prob(rows))
        return rows[rng.choice(len(rows), n_rows, p=mass / mass.sum())]


@dataclass
class Machine(Joint):
    columns: list
    a: np.ndarray
    b: np.ndarray
    W: np.ndarray
    L: np.ndarray
    J: np.ndarray

    @classmethod
    def random(cls, columns, n_hidden, lateral, seed=0, size=0.7):
        rng = np.random.default_rng(seed)
        owner, gaussian = owners(columns), is_gaussian(columns)
        d = len(owner)
        L, J = (np.triu(rng.normal(0, size, (n, n)), 1) * lateral for n in (d, n_hidden))
        L *= (owner[:, None] != owner) & ~np.outer(gaussian, gaussian)
        a, b = rng.normal(0, 0.5, d), rng.normal(0, 0.5, n_hidden)
        return cls(columns, a, b, rng.normal(0, size, (d, n_hidden)), L + L.T, J + J.T)

    @property
    def n_hidden(self):
        return len(self.b)

    def negative_energy(self, rows):
        v, h = to_units(rows, self.columns), all_bits(self.n_hidden)
        visible = v @ self.a + (v @ self.L * v).sum(axis=1) / 2
        visible -= (v[:, is_gaussian(self.columns)] ** 2).sum(axis=1) / 2
        hidden = h @ self.b + (h @ self.J * h).sum(axis=1) / 2
        return visible[:, None] + hidden + v @ self.W @ h.T

    def log_z(self):
        return np.log(np.exp(self.negative_energy(all_rows(self.columns))).sum() * self.volume())

    def log_joint(self, rows):
        return self.negative_energy(rows) - self.log_z()


@dataclass
class BeliefNet(Joint):
    columns: list
    coefs: list
    intercepts: list
    A: np.ndarray | None

    @classmethod
    def random(cls, columns, hidden_sizes, autoregressive=False, seed=0, size=0.8):
        rng = np.random.default_rng(seed)
        owner = owners(columns)
        sizes = [len(owner), *hidden_sizes]
        coefs = [rng.normal(0, size, shape) for shape in itertools.pairwise(sizes)]
        intercepts = [rng.normal(0, 0.5, n) for n in sizes]
        A = rng.normal(0, 0.4, (len(owner),) * 2) * (owner[:, None] > owner)
        return cls(columns, coefs, intercepts, A if autoregressive else None)

    @property
    def n_hidden(self):
        return sum(map(len, self.intercepts[1:]))

    def hidden_layers(self):
        edges = np.cumsum([len(bias) for bias in self.intercepts[1:]], dtype=int)
        return np.split(all_bits(self.n_hidden), edges[:-1], axis=1)[: len(self.coefs)]

    def log_joint(self, rows):
        v, layers = to_units(rows, self.columns), self.hidden_layers()
        total = np.zeros((len(rows), 2**self.n_hidden))
        for at, h in enumerate(layers, start=1):
            field = self.intercepts[at] + (layers[at] @ self.coefs[at].T if at < len(layers) else 0)
            p = 1 / (1 + np.exp(-field))
            total += np.log(np.where(h, p, 1 - p)).sum(axis=1)
        field = np.zeros((*total.shape, v.shape[1])) + self.intercepts[0]
        if layers:
            field += layers[0] @ self.coefs[0].T
        if self.A is not None:
            field += (v @ self.A.T)[:, None]
        for at, column in enumerate(self.columns):
            own = owners(self.columns) == at
            f, x = field[..., own], v[:, None, own]
            if column == "gaussian":
                total += -((x - f)[..., 0] ** 2) / 2 - np.log(2 * np.pi) / 2
            else:
                options = to_units(values_of(column)[:, None], [column])
                total += (f * x).sum(axis=2) - np.log(np.exp(f @ options.T).sum(axis=2))
        return total


@dataclass
class Stack(Joint):
    """Layers coupled to their neighbours: all undirected, or directed under the last two."""

    columns: list
    coefs: list
    intercepts: list
    directed: bool

    n_hidden = BeliefNet.n_hidden
    hidden_layers = BeliefNet.hidden_layers

    @classmethod
    def random(cls, columns, hidden_sizes, directed, seed=0):
        drawn = BeliefNet.random(columns, hidden_sizes, seed=seed)
        return cls(columns, drawn.coefs, drawn.intercepts, directed and len(hidden_sizes) > 1)

    def _unnormalised(self, rows):
        layers, b, W = self.hidden_layers(), self.intercepts, self.coefs
        first = len(layers) - 2 if self.directed else 0
        total = sum(layers[at] @ b[at + 1] for at in range(first, len(layers)))
        for at in range(first, len(layers) - 1):
            total = total + (layers[at] @ W[at + 1] * layers[at + 1]).sum(axis=1)
        if not self.directed:
            v = to_units(rows, self.columns)
            own = v @ b[0] - (v[:, is_gaussian(self.columns)] ** 2).sum(axis=1) / 2
            return total + own[:, None] + v @ W[0] @ layers[0].T
        # A belief net whose last two layers are fair coins, reweighted by the top machine.
        coins = [np.zeros_like(bias) for bias in b[-2:]]
        return total + BeliefNet(
            self.columns, [*W[:-1], 0 * W[-1]], b[:-2] + coins, None
        ).log_joint(rows)

    def log_z(self):
        total = np.exp(self._unnormalised(all_rows(self.columns))).sum() * self.volume()
        return np.log(total) + self.directed * np.log(2) * sum(map(len, self.intercepts[-2:]))

    def log_joint(self, rows):
        unnormalised = self._unnormalised(all_rows(self.columns))
        return self._unnormalised(rows) - np.log(np.exp(unnormalised).sum() * self.volume())


def derivative(function, array, symmetric=False):
    """Central differences of function() in each entry of `array`, which it reads."""
    result = np.zeros_like(array)
    for index in np.ndindex(array.shape):
        nudge = np.zeros_like(array)
        nudge[index] = 1e-5
        if symmetric:
            nudge = np.maximum(nudge, nudge.T)
        array += nudge
        above = function()
        array -= 2 * nudge
        result[index] = (above - function()) / 2e-5
        array += nudge
    return result


def pseudo_likelihood(model, rows):
    holes = np.where(np.eye(rows.shape[1]), np.nan, 0)
    return [
        sum(model.log_marginal(row) - model.log_marginal(row + hole) for hole in holes)
        for row in rows
    ]
