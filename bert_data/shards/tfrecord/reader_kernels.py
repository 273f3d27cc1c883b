"""Finding records in a file's bytes, and parsing any `tf.train.Example`.

The bytes may be damaged or hostile, so every size read from them is checked before it is used.
"""

import numpy as np

from bert_data.arrays import Array
from bert_data.native.crc32c import masked_crc32c
from bert_data.native.intrinsics import load8
from bert_data.native.jit import inline, kernel
from bert_data.shards.tfrecord.writer_kernels import (
    FIELD_1,
    FIELD_2,
    FIELD_3,
    FOOTER_BYTES,
    HEADER_BYTES,
    FeatureNames,
)

MAX_RECORD_BYTES = 16 << 20

# Why `find_records` stopped.
OUT_OF_DATA, BAD_LENGTH_CRC, TOO_LONG = range(3)

# In place of a feature's number of values.
ABSENT, WRONG_TYPE = -1, -2

# What is wrong with a record as a whole.
VALID, BAD_DATA_CRC, MALFORMED = range(3)

_VARINT, _FIXED_64, _DELIMITED, _FIXED_32 = 0, 1, 2, 5
_FIELD_1_VARINT, _FIELD_1_FIXED_32 = 0x08, 0x0D
_BROKEN = 1 << 40  # An offset past any end, so that loops stop at it.


@inline
def _load4(data: Array, at: int) -> int:
    return int(np.int64(data[at] | data[at + 1] << 8 | data[at + 2] << 16 | data[at + 3] << 24))


@kernel
def find_records(data: Array, offsets: Array) -> tuple[int, int]:
    """Fill `offsets` with the bounds of whole records. Returns their number, and why it stopped."""
    count = at = offsets[0] = 0
    while at + HEADER_BYTES <= len(data):
        if masked_crc32c(data, at, at + 8) != _load4(data, at + 8):
            return count, BAD_LENGTH_CRC
        size = load8(data, at)
        if size > MAX_RECORD_BYTES:
            return count, TOO_LONG
        at += HEADER_BYTES + int(np.int64(size)) + FOOTER_BYTES
        if at > len(data):
            break
        count += 1
        offsets[count] = at
    return count, OUT_OF_DATA


@inline
def _varint(data: Array, at: int, end: int) -> tuple[int, int]:
    """The value, and the offset after it."""
    value = shift = 0
    while at < end and shift < 64:
        byte = data[at]
        value |= (byte & 0x7F) << shift
        at += 1
        if byte < 0x80:
            return value, at
        shift += 7
    return 0, _BROKEN


@inline
def _field(data: Array, at: int, end: int) -> tuple[int, int, int]:
    """The tag of the field at `at`, and where its content starts and stops. Tag 0 if broken."""
    tag, start = _varint(data, at, end)
    wire_type = tag & 7
    stop = _BROKEN
    if wire_type == _DELIMITED:
        size, start = _varint(data, start, end)
        stop = start + size if 0 <= size <= end else _BROKEN
    elif wire_type == _VARINT:
        _, stop = _varint(data, start, end)
    elif wire_type == _FIXED_32:
        stop = start + 4
    elif wire_type == _FIXED_64:
        stop = start + 8
    return (tag, start, stop) if tag > 7 and stop <= end else (0, _BROKEN, _BROKEN)


@inline
def _read_list(data: Array, at: int, end: int, is_float: bool, row: Array, count: int) -> int:
    """Append a list's values, packed or not, to `row` while they fit. Returns the count, or -1."""
    single = _FIELD_1_FIXED_32 if is_float else _FIELD_1_VARINT
    while at < end:
        tag, start, at = _field(data, at, end)
        if tag != FIELD_1 and tag != single:
            continue
        if is_float and (at - start) % 4:
            return -1
        while start < at:
            if is_float:
                value, start = _load4(data, start), start + 4
            else:
                value, start = _varint(data, start, at)
            if count < len(row):
                row[count] = value
            count += 1
        at = start
    return count if at == end else -1


@inline
def _read_feature(data: Array, at: int, end: int, is_float: bool, row: Array) -> tuple[int, bool]:
    """The number of values, and whether the bytes were well formed."""
    count = 0
    while at < end:
        tag, start, at = _field(data, at, end)
        if tag == (FIELD_2 if is_float else FIELD_3):
            count = _read_list(data, start, at, is_float, row, max(count, 0))
            if count < 0:
                return 0, False
        elif tag == FIELD_1 or tag == FIELD_2 or tag == FIELD_3:
            count = WRONG_TYPE
    return count, at == end


@inline
def _find_name(names: FeatureNames, name: Array) -> int:
    for feature in range(len(names.lengths)):
        same = 0
        if names.lengths[feature] == len(name):
            while same < len(name) and names.text[feature, same] == name[same]:
                same += 1
        if same == names.lengths[feature]:
            return feature
    return -1


@inline
def _read_entry(
    data: Array, at: int, end: int, names: FeatureNames, bounds: Array, row: Array, counts: Array
) -> bool:
    feature = -1
    value_start = 0
    value_stop = 0
    while at < end:
        tag, start, at = _field(data, at, end)
        if tag == FIELD_1:
            feature = _find_name(names, data[start:at])
        elif tag == FIELD_2:
            value_start, value_stop = start, at
    if at != end or feature < 0:
        return at == end
    values = row[bounds[feature] : bounds[feature + 1]]
    count, is_valid = _read_feature(data, value_start, value_stop, names.is_float[feature], values)
    counts[feature] = count
    return is_valid


@kernel
def parse_records(
    data: Array,
    offsets: Array,
    names: FeatureNames,
    bounds: Array,
    values: Array,
    counts: Array,
    faults: Array,
) -> None:
    """Parse the records that `find_records` found, skipping features that are not in `names`.

    Feature f of record r goes to `values[r, bounds[f]:bounds[f + 1]]`, a float as its bits, and
    `counts[r, f]` says how many values it really had.
    """
    for record in range(len(faults)):
        at, end = offsets[record] + HEADER_BYTES, offsets[record + 1] - FOOTER_BYTES
        counts[record, :] = ABSENT
        if masked_crc32c(data, at, end) != _load4(data, end):
            faults[record] = BAD_DATA_CRC
            continue
        is_valid = True
        while is_valid and at < end:
            tag, inner, at = _field(data, at, end)
            while is_valid and tag == FIELD_1 and inner < at:
                inner_tag, start, inner = _field(data, inner, at)
                is_valid = inner <= at
                if inner_tag == FIELD_1:
                    row = values[record]
                    is_valid = _read_entry(data, start, inner, names, bounds, row, counts[record])
        faults[record] = VALID if is_valid and at == end else MALFORMED
