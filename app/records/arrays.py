"""Short names for the array types, and the hooks with which msgspec stores an array.

Shapes are given beside each use.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]


def encode_array(value: np.ndarray | np.generic) -> object:
    return (value.dtype.str, value.shape, value.tobytes()) if isinstance(value, np.ndarray) else value.item()


def decode_array(_: type, stored: Any) -> np.ndarray:
    dtype, shape, data = stored
    return np.frombuffer(bytearray(data), dtype).reshape(shape)
