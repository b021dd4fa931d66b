"""What a belief network says about rows: posteriors, marginals and samples."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skbm import _ops as ops
from skbm._inference.exact import Grid
from skbm._inference.particles import Particles, by_pattern
from skbm._model.directed import MEAN_FIELD_DRAWS, BeliefNetwork, log_probability
from skbm._model.network import States
from skbm._ops import Array, Noise

_LOG2_CELLS_PER_ROW = 22
_MOST_UNITS_FOR_EXACT_MEAN_FIELD = 12
_EXACT_MEAN_FIELD_ITER = 20
_N_DRAWS = 200
#: A conditional sample resamples so many rows at a time from so many proposals.
_N_RESAMPLED, _N_PROPOSALS = 500, 10_000
_GUESS_PASSES = 5


@dataclass
class BeliefInference:
    """A belief network, with the visible means that stand in for missing cells at first."""

    network: BeliefNetwork
    visible_means: Array
    n_mean_field_iter: int | None
    seed: int

    @cached_property
    def _hidden_grid(self) -> Grid:
        generative = self.network.generative
        return Grid(generative.units, generative.free(None), generative.dtype)

    @property
    def _is_tiny(self) -> bool:
        return self._hidden_grid.log2_size <= _MOST_UNITS_FOR_EXACT_MEAN_FIELD

    def _blocks(self, n_rows: int, n_draws: int) -> Iterator[slice]:
        return ops.blocks(n_rows, n_draws * self.network.generative.width)

    def _listing_blocks(self, n_rows: int, n_states: int, shared: bool) -> Iterator[slice]:
        """Complete rows share each listed state's fields, so many more of them fit a block."""
        if not shared or self.network.autoregression is not None:
            return self._blocks(n_rows, n_states)
        return ops.blocks(n_rows, n_states + self.network.generative.width)

    def _guessed(self, visible: Array) -> tuple[Array, Array | None]:
        missing = np.isnan(visible)
        if not missing.any():
            return visible, None
        return self.network.guessed(visible, missing, self.visible_means, _GUESS_PASSES), missing

    def _log_terms(self, visible: Array, missing: Array | None, hidden: States) -> list[Array]:
        states = [visible[:, None], *hidden]
        mask = None if missing is None else missing[:, None]
        return self.network.log_terms(states, self.network.generative_fields(states), mask)

    def _all_hidden(self) -> States:
        return self._hidden_grid.states(np.arange(self._hidden_grid.size)[None])[1:]

    def hidden_means(self, visible: Array) -> States:
        """Return the means of the factorial posterior q."""
        return [ops.sigmoid(field, field) for field in self._log_odds(visible)]

    def rough_means(self, visible: Array) -> States:
        """Return hidden means quickly, for use during training."""
        return replace(self, n_mean_field_iter=0).hidden_means(visible)

    def rough_log_weights(self, visible: Array, n_draws: int) -> Array:
        """Return scores quickly, for use during training."""
        rng = Noise(self.seed)
        draws = (
            self.network.propose(*self._guessed(visible[block]), n_draws, rng)
            for block in self._blocks(len(visible), n_draws)
        )
        return np.concatenate([ops.log_mean_exp(block.log_weights) for block in draws])

    def _log_odds(self, visible: Array) -> list[Array]:
        """Return q: one recognition pass, then mean field."""
        guessed, missing = self._guessed(visible)
        fields = self.network.recognised_fields(guessed)
        n_iter = self.n_mean_field_iter
        if n_iter is None:
            n_iter = _EXACT_MEAN_FIELD_ITER if self._is_tiny else 0
        if not n_iter or not fields:
            return fields
        width = self.network.generative.width
        row_cells = self._hidden_grid.size + width if self._is_tiny else MEAN_FIELD_DRAWS * width
        for block in ops.blocks(len(visible), row_cells):
            rows, views = guessed[block], [field[block] for field in fields]
            mask = None if missing is None else missing[block]
            if self._is_tiny:
                self._exact_mean_field(rows, mask, views, n_iter)
            else:
                mask = None if mask is None else mask[:, None]
                self.network.mean_field(rows, mask, views, n_iter, Noise(self.seed, shared=True))
        return fields

    def _exact_mean_field(
        self, visible: Array, missing: Array | None, fields: list[Array], n_iter: int
    ) -> None:
        """Mean field with its expectations summed over every hidden state.

        While one half of the units take their turns, the other half is summed out once.
        """
        hidden, parts = self._all_hidden(), []
        for block in self._listing_blocks(len(visible), hidden[0].shape[1], missing is None):
            mask = None if missing is None else missing[block]
            parts.append(sum(self._log_terms(visible[block], mask, hidden)))
        bits, log_odds = np.concatenate(hidden, axis=-1)[0], np.concatenate(fields, axis=1)
        middle = bits.shape[1] // 2
        # The first units change fastest along the listed states.
        log_joint = np.concatenate(parts).reshape(len(visible), -1, 2**middle)
        low = log_odds[:, :middle], bits[: 2**middle, :middle]
        high = log_odds[:, middle:], bits[:: 2**middle, middle:]
        for _ in range(n_iter):
            _take_turns(*low, (_factorial(*high)[:, None] @ log_joint)[:, 0])
            _take_turns(*high, (log_joint @ _factorial(*low)[..., None])[..., 0])
        edges = np.cumsum([field.shape[1] for field in fields])
        for field, refined in zip(fields, np.split(log_odds, edges[:-1], axis=1), strict=True):
            field[...] = refined

    def description_length(self, visible: Array) -> Array:
        """Return columns E[-log p(v | h)], E[-log p(h)] and H(q), under q."""
        guessed, missing = self._guessed(visible)
        fields, layers = self._log_odds(visible), self.network.units[1:]
        parts = np.zeros((len(visible), 3))
        for units, field in zip(layers, fields, strict=True):
            parts[:, 2] -= log_probability(units, field, units.mean(field))
        n_draws = self._hidden_grid.size if self._is_tiny else _N_DRAWS
        is_shared = self._is_tiny and missing is None
        for block in self._listing_blocks(len(visible), n_draws, is_shared):
            log_odds = [field[block, None] for field in fields]
            log_q = np.zeros((block.stop - block.start, n_draws))
            if self._is_tiny:
                hidden = self._all_hidden()
                log_q += sum(map(ops.row_dot, log_odds, hidden))
            else:
                rng = Noise(self.seed, shared=True)
                hidden = [
                    units.sample(field, units.noise(rng, (1, n_draws, units.width)))
                    for units, field in zip(layers, log_odds, strict=True)
                ]
            mask = None if missing is None else missing[block]
            given_hidden, *prior = self._log_terms(guessed[block], mask, hidden)
            weights = ops.softmax(log_q)
            parts[block, 0] = -(weights * given_hidden).sum(axis=1)
            parts[block, 1] = -(weights * sum(prior)).sum(axis=1)
        return parts

    def expected_visible(self, layer: int, hidden: Array) -> Array:
        """Return the mean visible readout from a downward pass of means."""
        states = [
            np.zeros((len(hidden), units.width), hidden.dtype) for units in self.network.units
        ]
        if layer:
            states[layer] = hidden
        self.network.descend(states, max(layer - 1, 0), None)
        field = np.broadcast_to(self.network.generative_field(0, states), states[0].shape)
        return self.network.units[0].expected_readout(field)

    def particles(
        self, visible: Array, n_draws: int | None = None, rng: Noise | None = None
    ) -> Iterator[tuple[Array, Particles]]:
        """Yield row numbers and their posterior: enumerated if cheap, else sampled.

        Without a `rng`, all rows share the same fixed noise.
        """
        missing, n_draws = np.isnan(visible), n_draws or _N_DRAWS
        too_large = np.ones(len(visible), bool)
        for rows, grid in self._grids(missing):
            # A listed cell changes the fields of all later ones, which costs more.
            is_costly = self.network.autoregression is not None and missing[rows[0]].any()
            if grid.log2_size == 0 or grid.fits(_LOG2_CELLS_PER_ROW - 4 * is_costly):
                too_large[rows] = False
                for block in self._listing_blocks(len(rows), grid.size, not missing[rows].any()):
                    yield rows[block], self._enumerated(visible[rows[block]], grid)
        has_missing = missing.any(axis=1)
        # Apart, because the two kinds use the shared noise differently.
        for group in map(np.flatnonzero, (too_large & has_missing, too_large & ~has_missing)):
            for block in self._blocks(len(group), n_draws):
                noise = rng or Noise(self.seed, shared=True)
                draws = self.network.propose(*self._guessed(visible[group[block]]), n_draws, noise)
                log_weights = draws.log_weights - np.log(n_draws)
                yield group[block], self._as_particles(draws.states, draws.missing, log_weights)

    def _grids(self, missing: Array) -> list[tuple[Array, Grid]]:
        """Group rows by what must be listed: missing cells sum out unless they have children."""
        generative = self.network.generative
        if self.network.autoregression is None:
            return [(np.arange(len(missing)), self._hidden_grid)]
        return [
            (rows, Grid(generative.units, generative.free(pattern), generative.dtype))
            for rows, pattern in by_pattern(missing)
        ]

    def _enumerated(self, visible: Array, grid: Grid) -> Particles:
        network, missing = self.network, np.isnan(visible)[:, None]
        states = grid.states(np.arange(grid.size)[None])
        states[0] = states[0] + np.where(missing, 0, visible[:, None])
        summed = missing if network.autoregression is None and missing.any() else None
        terms = network.log_terms(states, network.generative_fields(states), summed)
        return self._as_particles(states, summed, np.asarray(sum(terms)))

    def _as_particles(self, states: States, missing: Array | None, log_weights: Array) -> Particles:
        network = self.network
        summed = {0: missing} if missing is not None and network.autoregression is None else {}
        return Particles(
            log_weights,
            states,
            network.units,
            summed,
            lambda layer: network.generative_field(layer, states),
        )

    def sample(self, given: Array, n_samples: int, rng: Noise, n_sweeps: int) -> Array:
        """Draw the NaN cells of a (1, units) row.

        This is exact with nothing given, or where the posterior can be enumerated.
        Otherwise importance resampling starts `n_sweeps` of Gibbs sampling.
        """
        network, missing = self.network, np.isnan(given)
        if missing.all():
            blocks = self._blocks(n_samples, 1)
            return np.concatenate([network.dream(at.stop - at.start, rng)[0] for at in blocks])
        ((_, grid),) = self._grids(missing)
        if grid.fits(_LOG2_CELLS_PER_ROW):
            return self._enumerated(given, grid).draw_visible(n_samples, rng)[0]
        rows = []
        for block in ops.blocks(n_samples, 1, _N_RESAMPLED):
            draws = network.propose(*self._guessed(given), _N_PROPOSALS, rng)
            chosen = rng.choose(draws.log_weights, block.stop - block.start)[0]
            states = [
                np.broadcast_to(state[0], (_N_PROPOSALS, state.shape[-1]))[chosen]
                for state in draws.states
            ]
            summed = missing if network.autoregression is None else None
            for _ in range(n_sweeps):
                network.gibbs_sweep(states, summed, rng)
            if summed is not None:
                network.descend(states, 0, rng, missing)
            rows.append(states[0])
        return np.concatenate(rows)


def _factorial(log_odds: Array, bits: Array) -> Array:
    """Return the probability of each row of `bits` under independent units."""
    return ops.softmax(log_odds @ bits.T)


def _take_turns(log_odds: Array, bits: Array, log_joint: Array) -> None:
    """Set each unit's log odds, in place, to the mean effect of its bit on `log_joint`."""
    for unit, column in enumerate(bits.T):
        log_odds[:, unit] = 0
        log_odds[:, unit] = (_factorial(log_odds, bits) * log_joint) @ (4 * column - 2)
