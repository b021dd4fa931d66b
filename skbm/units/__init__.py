"""Unit types: what a layer does with the field that it receives.

A unit in state ``s`` under field ``f`` has probability proportional to
``exp(f * s + log_base(s))``. Every array has the layer's units on its last axis.
"""

from skbm.units._base import Evidence, Units
from skbm.units._discrete import Bernoulli, Categorical, Spin
from skbm.units._gaussian import Gaussian
from skbm.units._mixed import Mixed
from skbm.units._ordered import Ordered
from skbm.units._rectified import Rectified

__all__ = [
    "Bernoulli",
    "Categorical",
    "Evidence",
    "Gaussian",
    "Mixed",
    "Ordered",
    "Rectified",
    "Spin",
    "Units",
]

#: The types that have one unit a variable, by name.
_NAMED: dict[str, type[Units]] = {
    "bernoulli": Bernoulli,
    "spin": Spin,
    "rectified": Rectified,
    "linear": Gaussian,
    "count": Bernoulli,
}


def layer_of(kind: str | type[Units], width: int) -> Units:
    """Return `width` units of a type, or of the type with that name."""
    return (_NAMED[kind] if isinstance(kind, str) else kind)(width)
