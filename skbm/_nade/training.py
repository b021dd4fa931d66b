"""Order-agnostic training: hide a random set of each row's cells, and predict them."""

from dataclasses import dataclass, replace
from math import ceil, sqrt

import numpy as np

from skbm._data.rows import Rows
from skbm._inference.gaussian import JointGaussian
from skbm._learn.config import USUAL_RATE, Options
from skbm._learn.optimizers import adam
from skbm._learn.state import OptimizerState
from skbm._learn.trainer import DivergenceError
from skbm._nade.layout import Layout
from skbm._nade.network import Nade, Weights
from skbm._nade.numbers import N_SCALES, N_SHAPE, Logistics
from skbm._ops import Array
from skbm._ops.workers import Workers
from skbm.units import Categorical

_MOST_ROWS, _MOST_CELLS = 100_000, 2**24
_N_FOLDS, _RIDGE = 5, 0.3
#: Multiplications that one step of EM may take, and an automatic run.
_EM_BUDGET, _BUDGET = 2e9, 1.2e12
#: A level joins the Gaussian if its chi-square with some other input, in these rows, is this high.
_MOST_JOINT_LEVELS, _SCREENING_ROWS, _SIGNIFICANT = 64, 4000, 20
_BATCH_SIZE, _STEP, _WARM_UP = 128, 3e-3, 30
#: Updates for 1,000 rows. They grow as the root of the rows, and the decay falls as the rows.
_UPDATES, _MOST_UPDATES, _DECAY = 800, 4000, 2.0
#: The share of a row that is hidden is a uniform number to this power.
_HIDING_POWER = 2


@dataclass
class Examples:
    """Training rows. The arrays but for `inputs` have a column for each number."""

    inputs: Array
    pieces: Array
    edges: Array
    floors: Array

    @classmethod
    def of(cls, layout: Layout, cells: Array) -> "Examples":
        shape = len(cells), layout.n_numbers
        pieces, floors = np.empty(shape, int), np.empty(shape, np.float32)
        edges = np.empty((*shape, N_SCALES, 2), np.float32)
        for at, number in enumerate(layout.numbers):
            slices = number.slices.cuts.searchsorted(cells[:, layout.columns[at]])
            pieces[:, at], floors[:, at] = number.piece_of[slices], number.floors[slices]
            edges[:, at] = np.stack([number.edges[slices], number.edges[slices + 1]], axis=2)
        return cls(layout.encode(cells), pieces, edges, floors)


class Masked:
    """The mean log-probability of hidden cells, each given the cells that are left."""

    def __init__(self, layout: Layout, examples: Examples) -> None:
        self._layout, self._examples = layout, examples
        self._levels = Categorical(layout.sizes)
        self._piece_edges = np.empty((layout.n_numbers, N_SCALES, layout.n_pieces + 1), np.float32)
        for edges, number in zip(self._piece_edges, layout.numbers, strict=True):
            own = number.piece_edges
            edges[...] = own[np.arange(layout.n_pieces + 1).clip(max=len(own) - 1)].T

    def gradient(self, nade: Nade, rows: Array, is_hidden: Array, out: Weights) -> None:
        """Write the gradient for some examples, whose (rows, variables) are hidden as flagged."""
        layout, examples, n_rows = self._layout, self._examples, len(rows)
        inputs = examples.inputs[rows]
        is_target = is_hidden & ~layout.is_missing(inputs)
        # The root lets rows with few hidden cells, the usual case in use, count for more.
        counts = is_target.sum(axis=1, keepdims=True, dtype=np.float32).clip(1)
        shares = is_target / (n_rows * np.sqrt(counts))
        state = nade.forward(np.where(is_hidden[:, layout.variables], np.nan, inputs))
        outputs = nade.outputs(state)
        slopes = np.zeros_like(outputs)

        at, numbers = is_target[:, : layout.n_numbers].nonzero()
        cells, own = (rows[at], numbers), (at, numbers)

        def by_number(array: Array, width: int) -> Array:
            return array[:, : layout.n_numbers * width].reshape(n_rows, layout.n_numbers, width)

        width = N_SHAPE + layout.n_pieces
        means, deviations = (by_number(array, N_SCALES)[own] for array in state[:2])
        by_number(slopes, width)[own] = shares[own][:, None] * Logistics.of(
            by_number(outputs, width)[own], means, deviations
        ).gradient(
            self._piece_edges[numbers],
            examples.pieces[cells],
            examples.edges[cells],
            examples.floors[cells],
        )
        if layout.labels:
            levels, first = slice(layout.first_level, None), layout.n_number_outputs
            evidence = nade.evidence(state, levels)
            chances = self._levels.mean(outputs[:, first:] + nade.weights.trust[levels] * evidence)
            errors = np.nan_to_num(inputs[:, levels]) - chances
            slopes[:, first:] = errors * shares[:, layout.variables[levels]]
            out.trust[levels] = (slopes[:, first:] * evidence).sum(axis=0)

        below = slopes @ nade.weights.output_coef.T
        below *= state.hidden > 0
        np.matmul(state.features.T, below, out.input_coef)
        np.matmul(state.hidden.T, slopes, out.output_coef)
        out.hidden_intercept[...], out.output_intercept[...] = below.sum(0), slopes.sum(0)


def train(
    layout: Layout, rows: Rows, options: Options, seed: int, workers: Workers
) -> tuple[Nade, int]:
    """Return a fitted network, and the epochs that it took."""
    rng, width = np.random.default_rng(seed), len(layout.variables)
    n_rows = min(rows.epoch_size, _MOST_ROWS, _MOST_CELLS // width)
    examples = Examples.of(layout, rows.table.dense(rows.evenly(n_rows)))
    present = np.count_nonzero(examples.inputs == examples.inputs, axis=0)
    centres = np.nansum(examples.inputs, axis=0) / present.clip(1)
    joint = _joint_inputs(layout, examples.inputs[:: n_rows // _SCREENING_ROWS + 1] - centres)
    folds = np.array_split(rng.permutation(n_rows), min(_N_FOLDS, n_rows))
    gaussian, left_out = _gaussians(layout, examples.inputs[:, joint], centres, joint, folds)
    first = _first_weights(layout, centres, joint, present, options.n_components[0], rng)
    parameters = np.concatenate([array.ravel() for array in first], dtype=np.float32)
    nade = Nade(layout, centres, joint, gaussian, _views(parameters, first))

    batch_size = _BATCH_SIZE if options.batch_size == "auto" else options.batch_size
    per_epoch = n_rows / batch_size
    cost = batch_size * (6 * parameters.size + _solving_cost(len(joint) / 2) + 300 * width)
    wanted = min(_UPDATES * sqrt(n_rows / 1000), _MOST_UPDATES, _BUDGET / cost)
    n_epochs = ceil(wanted / per_epoch) if options.n_iter == "auto" else options.n_iter
    n_updates = ceil(n_epochs * per_epoch)
    rate = _STEP * (1 if options.learning_rate == "auto" else options.learning_rate / USUAL_RATE)
    decay, n_variables = _DECAY * 1000 / max(n_rows, 100), len(layout.columns)

    objective, moments = Masked(layout, examples), OptimizerState()
    gradient = np.zeros_like(parameters)
    slopes = _views(gradient, first)
    coefs = parameters[: first.input_coef.size + first.output_coef.size]
    # Each fold sees the Gaussian that was fitted without it, or the network would trust that
    # as it deserves on training rows alone.
    networks = [replace(nade, gaussian=each) for each in left_out]
    with workers.bar("NADE", n_updates, "update", at_once=True) as bar:
        for update in range(n_updates):
            fold, step = update % len(folds), rate * min((update + 1) / _WARM_UP, 1)
            step *= 1 - update / n_updates
            shares = (rng.random((batch_size, 1)) ** _HIDING_POWER).clip(1 / n_variables / 2)
            is_hidden = rng.random((batch_size, n_variables)) < shares
            batch = folds[fold][rng.integers(len(folds[fold]), size=batch_size)]
            objective.gradient(networks[fold], batch, is_hidden, slopes)
            direction = adam(moments, "", gradient, momentum=0.9)
            coefs *= max(0, 1 - step * decay)
            parameters += np.multiply(direction, step, direction)
            bar.advance()
    if not np.isfinite(parameters).all():
        raise DivergenceError("Training diverged. Lower learning_rate; 'auto' suits most data.")
    return replace(nade, weights=_views(parameters.astype(np.float64), first)), n_epochs


def _solving_cost(n_missing: float | Array) -> float:
    return float(np.mean(10 * n_missing**3 + 500 * n_missing**2))


def _joint_inputs(layout: Layout, deviations: Array) -> Array:
    """Return the inputs of the Gaussian: the numbers, and the levels that others depend on most."""
    levels, deviations = (
        np.arange(layout.first_level, deviations.shape[1]),
        np.nan_to_num(deviations),
    )
    # Of two levels, one says all.
    is_first = np.diff(layout.variables, prepend=-1)[levels] > 0
    levels = levels[~(is_first & (layout.sizes.repeat(layout.sizes) == 2))]
    deviations /= np.sqrt(np.vecdot(deviations.T, deviations.T) + 1)
    chi_squares = len(deviations) * (deviations[:, levels].T @ deviations) ** 2
    strengths = (chi_squares * (layout.variables[levels, None] != layout.variables)).max(axis=1)
    best = np.argsort(-strengths.round(6), kind="stable")[:_MOST_JOINT_LEVELS]
    return np.r_[: layout.first_level, np.sort(levels[best[strengths[best] > _SIGNIFICANT]])]


def _gaussians(
    layout: Layout, values: Array, centres: Array, joint: Array, folds: list[Array]
) -> tuple[JointGaussian, list[JointGaussian]]:
    row_cost = 4 * (len(joint) + 1) ** 2 + _solving_cost(np.isnan(values).sum(axis=1))
    most = int(max(5 * len(joint), _EM_BUDGET / row_cost) / len(folds)) + 1
    shares = centres[joint]
    ridge = _RIDGE * np.where(joint < layout.first_level, 1, 10 * (shares * (1 - shares) + 0.05))
    is_logarithm = (joint < layout.first_level) & (joint % N_SCALES > 0)
    parts = [values[fold[:most]] for fold in folds]
    return JointGaussian.fit(parts, layout.variables[joint], ridge, is_logarithm)


def _first_weights(
    layout: Layout,
    centres: Array,
    joint: Array,
    present: Array,
    n_hidden: int,
    rng: np.random.Generator,
) -> Weights:
    """Return a network that leaves the Gaussian's conditionals about as they are."""
    n_features, levels = len(centres) + len(layout.columns), slice(layout.first_level, None)
    of_numbers = np.full((layout.n_numbers, N_SHAPE + layout.n_pieces), -50.0)
    for intercepts, number in zip(of_numbers, layout.numbers, strict=True):
        intercepts[: N_SHAPE + len(number.frequencies)] = [0] * N_SHAPE + [*number.first_weights()]
    intercept = np.r_[of_numbers.ravel(), np.log(centres[levels] + 0.1 / present[levels].clip(1))]
    is_alone = np.bincount(layout.variables[joint], minlength=len(layout.columns)) == 1
    incoming = rng.uniform(-1, 1, (n_features + 1, n_hidden)) / sqrt(n_features)
    trust = np.where(is_alone[layout.variables], 1, 1 - centres)
    return Weights(
        incoming[1:], np.zeros((n_hidden, len(intercept))), incoming[0], intercept, trust
    )


def _views(flat: Array, like: Weights) -> Weights:
    parts = np.split(flat, np.cumsum([array.size for array in like])[:-1])
    return Weights(*(part.reshape(array.shape) for part, array in zip(parts, like, strict=True)))
