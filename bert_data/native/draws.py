"""Random draws from a keyed or a Mersenne stream, chosen at compile time by the stream's type.

With these, the steps that we share with Google's script are written only once.
"""

from typing import Any

from numba import types

from bert_data.arrays import Array
from bert_data.native import keyed_random, mersenne
from bert_data.native.compiler import register_helper


def uniform(stream: Array) -> float:
    """A random float from 0 up to 1."""
    raise NotImplementedError("only kernels can call this")


def below(stream: Array, limit: int) -> int:
    """A random integer from 0 up to `limit`."""
    raise NotImplementedError("only kernels can call this")


def _generator(stream: Any) -> Any:
    return mersenne if stream.dtype == types.uint32 else keyed_random


register_helper(uniform, lambda stream: _generator(stream).uniform)
register_helper(below, lambda stream, limit: _generator(stream).below)
