"""Short names for the array types, ways to group and search arrays, and msgspec's hooks to store one.

Shapes are given beside each use.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]


def numbered(keys: Iterable[Hashable]) -> Ints:
    """Each key's number, in order of first appearance."""
    numbers = defaultdict[Hashable, int](count().__next__)
    return np.fromiter(map(numbers.__getitem__, keys), np.int64)


def highest_by(group: Ints, values: Ints, groups: int, default: int = -1) -> Ints:
    highest = np.full(groups, default, np.int64)
    np.maximum.at(highest, group, values)
    return highest


def positions(keys: Ints, among: Ints) -> Ints:
    """Where each key stands among those, or -1."""
    order = np.r_[among.argsort(kind="stable"), -1]  # which is quick for keys that are nearly in order
    found = order[among[order[:-1]].searchsorted(keys)]
    return np.where(np.r_[among, -1][found] == keys, found, -1)


def encode_array(value: np.ndarray | np.generic) -> object:
    return (value.dtype.str, value.shape, value.tobytes()) if isinstance(value, np.ndarray) else value.item()


def decode_array(_: type, stored: Any) -> np.ndarray:
    dtype, shape, data = stored
    return np.frombuffer(bytearray(data), dtype).reshape(shape)
