"""Sparse lateral couplings, as classes of units that can be drawn together."""

import numpy as np
from scipy import sparse

from skbm._ops import Array
from skbm.units import Bernoulli, Spin, Units

#: For each colour, its units and their rows of the couplings.
Colouring = list[tuple[Array, sparse.csr_array]]

#: In a narrower or denser layer, dense products are quicker.
_LEAST_WIDTH, _MOST_DENSITY = 128, 0.06


def colour(units: Units, lateral: Array) -> Colouring | None:
    """Colour binary units greedily so that no two neighbours match, if that pays."""
    if type(units) not in (Bernoulli, Spin) or type(lateral) is not np.ndarray:
        return None
    is_edge = lateral != 0
    if units.width < _LEAST_WIDTH or np.count_nonzero(is_edge) > _MOST_DENSITY * lateral.size:
        return None
    edges = np.divmod(np.flatnonzero(is_edge), units.width)
    graph = sparse.csr_array((lateral[edges], edges), lateral.shape)
    colours = [-1] * units.width
    for unit, neighbours in enumerate(graph.tolil().rows):
        taken = {colours[neighbour] for neighbour in neighbours}
        colours[unit] = min(set(range(len(taken) + 1)) - taken)
    classes = (np.flatnonzero(np.equal(colours, each)) for each in range(max(colours) + 1))
    return [(members, graph[members]) for members in classes]
