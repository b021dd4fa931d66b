"""Everything that knows the array library: kernels, random draws and devices."""

from skbm._ops.devices import (
    current_device,
    device_of,
    exported,
    on_device,
    put,
    to_host,
    zeros,
)
from skbm._ops.kernels import (
    Array,
    Out,
    Shape,
    add_into,
    blocks,
    log_mean_exp,
    log_softmax,
    log_sum_exp,
    matmul,
    row_dot,
    row_sum,
    sigmoid,
    softmax,
    softplus,
)
from skbm._ops.random import Noise

__all__ = [
    "Array",
    "Noise",
    "Out",
    "Shape",
    "add_into",
    "blocks",
    "current_device",
    "device_of",
    "exported",
    "log_mean_exp",
    "log_softmax",
    "log_sum_exp",
    "matmul",
    "on_device",
    "put",
    "row_dot",
    "row_sum",
    "sigmoid",
    "softmax",
    "softplus",
    "to_host",
    "zeros",
]
