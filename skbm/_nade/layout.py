"""Which inputs and outputs of the network belong to which column."""

from itertools import pairwise

import numpy as np

from skbm._data.schema import Column
from skbm._nade.numbers import N_SCALES, N_SHAPE, Number
from skbm._ops import Array


class Layout:
    """Variables are the columns that have values: numbers first, then labels.

    A number has an input for each scale, and outputs for its shape and its pieces. A label has
    an input and an output for each level.
    """

    def __init__(self, columns: list[Column]) -> None:
        numeric = {at: column.marginal for at, column in enumerate(columns) if column.marginal}
        coded = [at for at, c in enumerate(columns) if not (c.marginal or c.is_empty)]
        self.columns = [*numeric, *coded]
        self.numbers = list(map(Number, numeric.values()))
        self.labels = [columns[at] for at in coded]
        self.n_numbers = n = len(numeric)
        self.sizes = np.array([len(label.unit_levels) for label in self.labels], int)
        #: The variable of each input.
        self.variables = np.arange(len(self.columns)).repeat([N_SCALES] * n + self.sizes.tolist())
        self.n_pieces = max((len(number.frequencies) for number in self.numbers), default=1)
        self.first_level, self.n_number_outputs = n * N_SCALES, n * (N_SHAPE + self.n_pieces)
        self.inputs = _slices([N_SCALES] * n + self.sizes.tolist())
        self.outputs = _slices([N_SHAPE + self.n_pieces] * n + self.sizes.tolist())
        #: Labels are drawn first, since numbers follow them more easily than the reverse.
        self.order = np.roll(np.arange(len(self.columns)), -n).tolist()

    def encode_one(self, variable: int, cells: Array) -> Array:
        """Return the inputs for a variable's cells: NaN where they are missing or unseen."""
        if variable < self.n_numbers:
            return self.numbers[variable].scaled(cells)
        label = self.labels[variable - self.n_numbers]
        levels = label.units_of(cells)[:, None]
        return np.where(levels < 0, np.nan, levels == np.arange(len(label.unit_levels)))

    def encode(self, cells: Array) -> Array:
        """Return the inputs for whole rows of a table."""
        columns = np.asarray(cells[:, self.columns].T, np.float64)
        return np.concatenate([self.encode_one(*pair) for pair in enumerate(columns)], axis=1)

    def is_missing(self, inputs: Array) -> Array:
        """Return which variables the rows lack."""
        return np.isnan(inputs[:, [own.start for own in self.inputs]])


def _slices(sizes: list[int]) -> list[slice]:
    return [slice(*pair) for pair in pairwise(np.cumsum([0, *sizes]).tolist())]
