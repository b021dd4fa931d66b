"""What each constructor parameter may be. One name means one thing in every estimator."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from skbm.units import Categorical, Mixed, Ordered, Units

#: An array-like, a sparse matrix, a data frame or a tensor, which share no type.
Data: TypeAlias = Any
Seed: TypeAlias = int | np.random.RandomState | np.random.Generator | None
UnitType: TypeAlias = str | type[Units]
VisibleUnits: TypeAlias = UnitType | Sequence[UnitType] | Mapping[Hashable, UnitType]
#: For each column its levels or their number, or None if it is not categorical.
Categories: TypeAlias = Sequence[int | Sequence[str | float] | None]
#: For each column its entry in a fitted model's `marginals_`.
Marginals: TypeAlias = Sequence[Mapping[str, Any] | None]


class Rule(NamedTuple):
    description: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            f"{self.description} or {other.description}",
            lambda value: self.accepts(value) or other.accepts(value),
        )

    def check(self, name: str, value: object) -> None:
        if not self.accepts(value):
            raise ValueError(f"{name} must be {self.description}; got {value!r}.")


def integer(least: int) -> Rule:
    return Rule(
        f"an integer of at least {least}",
        lambda value: (
            isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value)
        ),
    )


def number(description: str, accepts: Callable[[float], bool]) -> Rule:
    return Rule(
        description,
        lambda value: (
            isinstance(value, Real) and not isinstance(value, bool) and accepts(float(value))
        ),
    )


def one_of(*options: str | None) -> Rule:
    return Rule(
        " or ".join(map(repr, options)),
        lambda value: (value is None or isinstance(value, str)) and value in options,
    )


AUTO = one_of("auto")
POSITIVE = number("a positive number", lambda value: 0 < value < np.inf)
NON_NEGATIVE = number("a number of at least 0", lambda value: 0 <= value < np.inf)
SHARE = number("a number between 0 and 1", lambda value: 0 < value < 1)
FLAG = Rule("True or False", lambda value: isinstance(value, bool | np.bool_))
LAYER_SIZES = Rule(
    "a sequence of positive integers",
    lambda value: (
        isinstance(value, tuple | list) and len(value) > 0 and all(map(integer(1).accepts, value))
    ),
)

RULES: Mapping[str, Rule] = {
    "batch_size": integer(1) | AUTO,
    "early_stopping": FLAG,
    "hidden_units": one_of("auto", "bernoulli", "rectified")
    | Rule(
        "a subclass of Units with one unit a variable",
        lambda value: (
            isinstance(value, type)
            and issubclass(value, Units)
            and not issubclass(value, Categorical | Ordered | Mixed)
        ),
    ),
    "inference": one_of("mean-field", "gibbs"),
    "l1_penalty": NON_NEGATIVE,
    "learning_rate": POSITIVE | AUTO,
    "missing_values": number("a number", lambda value: not np.isinf(value)),
    "n_chains": integer(1) | AUTO,
    "n_gibbs_steps": integer(1) | AUTO,
    "n_importance_samples": integer(1),
    "n_iter": integer(1) | AUTO,
    "n_jobs": number("a non-zero integer", lambda value: value.is_integer() and value != 0)
    | one_of(None),
    "n_mean_field_iter": integer(1),
    "n_temperatures": integer(2),
    "optimizer": one_of("auto", "whitened", "sgd", "adam"),
    "output_layers": one_of("top", "all"),
    "sparsity_target": SHARE | one_of("auto", None),
    "validation_fraction": SHARE,
    "verbose": integer(0) | FLAG,
    "warm_start": FLAG,
    "weight_decay": NON_NEGATIVE | AUTO,
}

#: The peak memory of a fit, for each pair of units in a layer with couplings within it.
_BYTES_A_PAIR = 60


def check_lateral_width(units: Units) -> None:
    n_bytes = _BYTES_A_PAIR * int(units.width) ** 2
    try:
        # Nothing is written, so this only asks the system.
        np.empty(n_bytes, np.uint8)
    except MemoryError:
        raise ValueError(
            f"Couplings within a layer of {units.width:,} units need about {n_bytes / 1e9:.0f} GB "
            "to fit, which is more memory than there is. RestrictedBoltzmannMachine has none."
        ) from None
