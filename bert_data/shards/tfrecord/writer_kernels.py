"""Serializing `tf.train.Example` records, framing and checksums included.

A record is: length (8 bytes), its CRC (4), the Example, its CRC (4). An Example nests like this,
each level being a tag, a size and the content:

    features { entry { name, feature { int64_list or float_list { packed values } } } ... }
"""

from typing import Any, NamedTuple

import numpy as np

from bert_data.arrays import Array
from bert_data.native.crc32c import ByteSpan, masked_crc32c, masked_crc32c_of_two
from bert_data.native.intrinsics import copy_bytes, load8, store8
from bert_data.native.jit import inline, kernel
from bert_data.sampling.batch_kernels import ROWS_USED, Builder, append_values, build_instance

HEADER_BYTES, FOOTER_BYTES = 12, 4

# Values, and the size of a record, must be below this. No id or length of ours reaches it.
VARINT_LIMIT = 1 << 21

# Protobuf tags of length-delimited fields 1, 2 and 3.
FIELD_1, FIELD_2, FIELD_3 = 0x0A, 0x12, 0x1A

# Room for what an entry has before its values: a name, and five tags with their sizes.
PREFIX_BYTES, LONGEST_NAME = 64, 32


class FeatureNames(NamedTuple):
    text: Array  # uint8 [features, longest name]
    lengths: Array
    is_float: Array


class Entries(NamedTuple):
    """Each feature's entry in the current record. Most prefixes are reused for the next record."""

    places: Array  # [features, 2]: where its values start and stop
    prefixes: Array  # uint8 [features, PREFIX_BYTES]
    prefix_sizes: Array
    packed_sizes: Array  # of the values; -1 before the first record
    varints: Array  # int32, in the same places as the values


@inline
def _varint_size(value: int) -> int:
    return 1 + (value >= 1 << 7) + (value >= 1 << 14)


@inline
def _varint(value: int) -> Any:
    """The varint of a value below 2**21 in three bytes, and its size in the fourth."""
    digits = value + (value & ~0x7F) + 2 * (value & ~0x3FFF)
    second, third = (value >= 1 << 7) * 0x1000080, (value >= 1 << 14) * 0x1008000
    return np.int32(digits + 0x1000000 + second + third)


@inline
def _put_varint(out: Array, at: int, varint: int) -> int:
    """Append a varint. It stores eight bytes to avoid a branch; later writes overwrite the rest."""
    store8(out, at, varint)
    return at + (varint >> 24)


@inline
def _field_size(content: int) -> int:
    return 1 + _varint_size(content) + content


@inline
def _open_field(out: Array, at: int, tag: int, content: int) -> int:
    out[at] = tag
    return _put_varint(out, at + 1, _varint(content))


@inline
def _encode(values: Array, varints: Array) -> int:
    """The packed size of the values. It also fills `varints`, unless each takes one byte."""
    # These loops compile to SIMD code, if kept this plain and in 32 bits.
    bits = size = np.int32(0)
    for index in range(len(values)):
        bits = np.int32(bits | values[index])
    if not 0 <= bits < VARINT_LIMIT:
        raise ValueError("an integer is negative, or too large for the TFRecord writer")
    if bits < 0x80:
        return len(values)
    for index in range(len(values)):
        varints[index] = varint = _varint(values[index])
        size = np.int32(size + (varint >> 24))
    return int(size)


@inline
def _put_values(
    out: Array, at: int, values: Array, varints: Array, size: int, is_float: bool
) -> None:
    if is_float:
        for index in range(len(values)):
            store8(out, at + 4 * index, values[index])
    elif size == len(values):
        append_values(out, at, values)
    else:
        # Overlapping stores are slow, so each takes two varints.
        for pair in range(len(values) // 2):
            both: Any = np.int64(load8(varints, 2 * pair))
            first_size = both >> 24 & 3
            store8(out, at, both & 0xFFFFFF | both >> 32 << 8 * first_size)
            at += first_size + (both >> 56)
        if len(values) % 2:
            _put_varint(out, at, varints[len(values) - 1])


@inline
def _write_prefix(prefix: Array, name: Array, packed: int, is_float: bool) -> int:
    """Write what comes before `packed` bytes of values, and return its size."""
    list_size = _field_size(packed)
    feature_size = _field_size(list_size)
    at = _open_field(prefix, 0, FIELD_1, _field_size(len(name)) + _field_size(feature_size))
    at = append_values(prefix, _open_field(prefix, at, FIELD_1, len(name)), name)
    at = _open_field(prefix, at, FIELD_2, feature_size)
    at = _open_field(prefix, at, FIELD_2 if is_float else FIELD_3, list_size)
    return _open_field(prefix, at, FIELD_1, packed)


@inline
def _prepare_entry(entries: Entries, names: FeatureNames, feature: int, values: Array) -> int:
    """Encode a feature's values, and return the size of its entry."""
    start, stop = entries.places[feature, 0], entries.places[feature, 1]
    is_float = names.is_float[feature]
    packed = (
        4 * (stop - start) if is_float else _encode(values[start:stop], entries.varints[start:])
    )
    if packed != entries.packed_sizes[feature]:
        name = names.text[feature, : names.lengths[feature]]
        prefix = entries.prefixes[feature]
        entries.prefix_sizes[feature] = _write_prefix(prefix, name, packed, is_float)
        entries.packed_sizes[feature] = packed
    return int(entries.prefix_sizes[feature] + packed)


@inline
def _example_at(out: Array, record_start: int) -> ByteSpan:
    start = record_start + HEADER_BYTES
    return ByteSpan(start, start + int(np.int64(load8(out, record_start))))


@inline
def _put_footer(out: Array, at: int, crc: int) -> None:
    footer = out[at:]
    for byte in range(FOOTER_BYTES):
        footer[byte] = crc >> 8 * byte


@inline
def _write_footers(out: Array, end: int) -> None:
    """Give the records their checksums, two at a time. An odd one is paired with itself."""
    at = 0
    while at < end:
        first = _example_at(out, at)
        at = first.stop + FOOTER_BYTES
        second = _example_at(out, at) if at < end else first
        at = second.stop + FOOTER_BYTES
        first_crc, second_crc = masked_crc32c_of_two(out, first, second)
        _put_footer(out, first.stop, first_crc)
        _put_footer(out, second.stop, second_crc)


@inline
def _append_record(
    values: Array, names: FeatureNames, entries: Entries, out: Array, at: int
) -> int:
    """Append a record, with room for its last checksum."""
    content = 0
    for feature in range(len(entries.places)):
        content += _prepare_entry(entries, names, feature, values)
    if content >= VARINT_LIMIT:
        raise ValueError("a record is too large for the TFRecord writer")

    store8(out, at, _field_size(content))
    store8(out, at + 8, masked_crc32c(out, at, at + 8))
    at = _open_field(out, at + HEADER_BYTES, FIELD_1, content)
    for feature in range(len(entries.places)):
        copy_bytes(out, at, entries.prefixes[feature], 0, PREFIX_BYTES)
        at += entries.prefix_sizes[feature]
        start, stop = entries.places[feature, 0], entries.places[feature, 1]
        packed, is_float = entries.packed_sizes[feature], names.is_float[feature]
        _put_values(out, at, values[start:stop], entries.varints[start:], packed, is_float)
        at += packed
    return at + FOOTER_BYTES


@kernel
def write_records(
    builder: Builder, values: Array, names: FeatureNames, entries: Entries, out: Array, ends: Array
) -> int:
    """Build and serialize as many instances as `ends` has room for, and return their number.

    `values` is the builder's buffer. `out` needs PREFIX_BYTES to spare.
    """
    at = count = 0
    while count < len(ends) and builder.progress[ROWS_USED] < len(builder.rows):
        build_instance(builder)
        ends[count] = at = _append_record(values, names, entries, out, at)
        count += 1
    _write_footers(out, at)
    return count
