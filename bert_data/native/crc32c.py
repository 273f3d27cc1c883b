"""The checksum of TFRecord framing: CRC32C, rotated and offset."""

from typing import Any, NamedTuple

import numpy as np

from bert_data.arrays import Array
from bert_data.native.compiler import register_helper
from bert_data.native.intrinsics import crc32c_instruction, has_crc32c_instruction, load8
from bert_data.native.jit import inline

_POLYNOMIAL = 0x82F63B78
_MASK_DELTA = 0xA282EAD8
_ALL_ONES = 0xFFFFFFFF


class ByteSpan(NamedTuple):
    """A range of offsets in an array of bytes."""

    start: int
    stop: int


def _tables() -> Array:
    """The look-up tables: row k holds the CRC of each byte followed by k zero bytes."""
    rows = []
    crc = np.arange(256, dtype=np.int64)
    for _ in range(8):
        for _ in range(8):
            crc = (crc >> 1) ^ (_POLYNOMIAL * (crc & 1))
        rows.append(crc)
    return np.array(rows)


_TABLES = _tables()


def _feed_by_table(crc: Any, word: Any) -> Any:
    bits = np.int64(word) ^ crc
    result = 0
    for byte in range(8):
        result ^= _TABLES[7 - byte, (bits >> 8 * byte) & 0xFF]
    return result


def _feed_by_instruction(crc: Any, word: Any) -> Any:
    return np.int64(crc32c_instruction(crc, word))


def _feed(crc: Any, word: Any) -> Any:
    """Feed eight bytes to a running CRC, in the fastest way this CPU has."""


register_helper(
    _feed, lambda crc, word: _feed_by_instruction if has_crc32c_instruction() else _feed_by_table
)


@inline
def _finish(crc: int, data: Array, start: int, stop: int) -> int:
    """Feed the last bytes to a running CRC, and mask it."""
    while start + 8 <= stop:
        crc = _feed(crc, load8(data, start))
        start += 8
    for at in range(start, stop):
        crc = (crc >> 8) ^ _TABLES[0, (crc ^ data[at]) & 0xFF]
    crc ^= _ALL_ONES
    return ((crc >> 15 | crc << 17) + _MASK_DELTA) & _ALL_ONES


@inline
def masked_crc32c(data: Array, start: int, stop: int) -> int:
    return _finish(_ALL_ONES, data, start, stop)


@inline
def masked_crc32c_of_two(data: Array, first: ByteSpan, second: ByteSpan) -> tuple[int, int]:
    """The checksums of two spans. The CPU overlaps them, so two take the time of one."""
    shared = min(first.stop - first.start, second.stop - second.start) // 8 * 8
    first_crc = second_crc = _ALL_ONES
    for offset in range(0, shared, 8):
        first_crc = _feed(first_crc, load8(data, first.start + offset))
        second_crc = _feed(second_crc, load8(data, second.start + offset))
    return (
        _finish(first_crc, data, first.start + shared, first.stop),
        _finish(second_crc, data, second.start + shared, second.stop),
    )
