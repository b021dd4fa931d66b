"""The saved form of an estimator: arrays and built-ins, under a format number."""

from dataclasses import asdict
from inspect import Parameter, signature
from typing import Any

from skbm import _ops as ops
from skbm._data.encoding import Encoding
from skbm._data.marginal import Marginal
from skbm._data.schema import Column
from skbm._data.writing import layout_from_format_1
from skbm._inference.mixture import Mixture
from skbm._learn.state import Progress
from skbm.units import Bernoulli, Units

FORMAT_VERSION = 3

State = dict[str, Any]


def saved(attributes: State) -> State:
    state: State = dict(ops.to_host(attributes), format_version=FORMAT_VERSION)
    if "_encoding" in state:
        state["_encoding"] = [
            column._asdict() | {"marginal": column.marginal and column.marginal.plain()}
            for column in state["_encoding"].columns
        ]
    if "_progress" in state:
        progress = asdict(state["_progress"])
        state["_progress"] = progress | {
            "mixture": progress["mixture"] and tuple(progress["mixture"])
        }
    return state


def restored(state: State, estimator_type: type) -> State:
    """Return the attributes of an estimator that this or an earlier release saved."""
    state = dict(state)
    version = state.pop("format_version")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This model was saved in format {version}, but this release of skbm reads "
            f"formats up to {FORMAT_VERSION}. Upgrade skbm."
        )
    if "_encoding" in state:
        if version == 1:
            _from_format_1(state)
        if version <= 2:
            _from_format_2(state)
        state["_encoding"] = Encoding(
            [
                Column(
                    **column | {"marginal": column["marginal"] and Marginal(**column["marginal"])}
                )
                for column in state["_encoding"]
            ]
        )
    if "_progress" in state:
        state["_progress"] = progress = Progress.of(state["_progress"])
        if version == 1:
            # It marked the modes by states, which could be training rows.
            states = state.pop("_anchors", [])
            if states:
                layers: list[Units] = [Bernoulli(layer.shape[1]) for layer in states]
                if len(states) == len(state["_means"]):
                    layers[0] = state["_encoding"].units
                progress.mixture = Mixture.fit(layers, states, ops.Noise(0))
            state["_progress"] = progress.to_keep()
    # Parameters added since the model was saved take their defaults.
    return _defaults(estimator_type) | state


def _defaults(estimator_type: type) -> State:
    return {
        name: parameter.default
        for cls in reversed(estimator_type.__mro__)
        if "__init__" in vars(cls) and cls.__module__.startswith("skbm.")
        for name, parameter in signature(vars(cls)["__init__"]).parameters.items()
        if parameter.default is not Parameter.empty
    }


def _from_format_2(state: State) -> None:
    del state["visible_units_"]
    state["_encoding"] = [column | {"pool": ()} for column in state["_encoding"]]
    state |= {"pooled_categories_": [[] for _ in state["_encoding"]], "_missingness": None}


def _from_format_1(state: State) -> None:
    memory = state.pop("_memory")
    # Its keys "whitened 0", "whitened 1" and so on each hold one group's optimiser.
    optimizers = [key for key in memory if " " in key]
    method = optimizers[-1].split()[0] if optimizers else ""

    def prefixed(group: State, prefix: str) -> State:
        return {key[len(prefix) :]: group[key] for key in group if key.startswith(prefix)}

    state["_progress"] = {
        "n_updates": memory.get("n_updates", 0),
        "chains": memory.get("chains", []),
        "betas": list(map(float, memory.get("betas", ()))),
        "optimizer": method,
        "optimizer_states": [
            {
                "centres": group["centres"],
                "low_rank": group["dampers"],
                "sketches": {int(at): value for at, value in prefixed(group, "sketch ").items()},
                "moments": prefixed(group, "adam "),
            }
            for group in (memory[key] for key in optimizers if key.startswith(method))
        ],
        "mixture": None,
    }
    state["_layout"] = layout_from_format_1(state["_layout"])
    state["_encoding"] = [
        {name: column.get(name) for name in Column._fields} for column in state["_encoding"]
    ]
    state["marginals_"] = [None] * len(state["_encoding"])
    state["_means"] = state.pop("_rates")
    state |= {
        "hidden_units_": "bernoulli",
        "hidden_location_": None,
        "hidden_scale_": None,
        "config_": {},
    }
