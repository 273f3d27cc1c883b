"""The type of a NumPy array, and arrays that stay on disk."""

import mmap
import os
import threading
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

Array = np.ndarray[Any, Any]

_WINDOW = 1 << 18
# NumPy parses a header with `ast`, which in Python 3.11 may fail if two threads are in it at once.
_LOADING = threading.Lock()


def load_array(file: Any, mmap_mode: Literal["r"] | None = None) -> Array:
    """`np.load`, which threads may call."""
    with _LOADING:
        return np.asarray(np.load(file, mmap_mode))


def map_array(path: str | os.PathLike[str], dtype: np.dtype | str) -> Array:
    """A read-only view of a file. Its pages belong to the system's cache, not to this process."""
    if not os.path.getsize(path):
        return np.frombuffer(b"", dtype)
    with open(path, "rb", buffering=0) as file:  # `np.memmap` takes several times as long.
        return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), dtype)


def windows(array: Array, overlap: int = 0) -> Iterator[Array]:
    """An array in slices of bounded length. An `overlap` of 1 suits `np.diff`."""
    starts = range(0, len(array) - overlap, _WINDOW)
    return (array[start : start + _WINDOW + overlap] for start in starts)
