"""Builds instances, and serializes them to the bytes of a TFRecord file."""

from collections.abc import Iterator, Mapping
from functools import cache

import numpy as np

from bert_data.arrays import Array
from bert_data.sampling.batch import InstanceBuilder
from bert_data.shards.layout import FLOAT_NAMES
from bert_data.shards.tfrecord.writer_kernels import (
    LONGEST_NAME,
    PREFIX_BYTES,
    Entries,
    FeatureNames,
    write_records,
)

# Enough that Python has little to do, and few enough that the bytes stay in the CPU's cache.
TOKENS_AT_ONCE = 1 << 18

# Generous bounds on the tags, sizes and checksums around the values.
_BYTES_AROUND_RECORD, _BYTES_AROUND_FEATURE = 32, 32


def serialize(builder: InstanceBuilder, names: Mapping[str, str]) -> Iterator[tuple[Array, Array]]:
    """The records of a builder's instances, many at a time, and the offset where each ends.

    Each pair of arrays overwrites the last. `names` maps the name of each stored feature to its
    name in a batch.
    """
    table = name_table(tuple(names), FLOAT_NAMES)
    if table.lengths.max() > LONGEST_NAME:
        raise ValueError(f"a feature's name is over {LONGEST_NAME} bytes")
    entries = Entries(
        places=np.array([builder.places[name] for name in names.values()]),
        prefixes=np.empty((len(names), PREFIX_BYTES), np.uint8),
        prefix_sizes=np.empty(len(names), np.int64),
        packed_sizes=np.full(len(names), -1),
        varints=np.empty_like(builder.values),
    )
    count = max(1, TOKENS_AT_ONCE // builder.length)
    around = _BYTES_AROUND_RECORD + (_BYTES_AROUND_FEATURE + LONGEST_NAME) * len(names)
    out = np.empty(count * (builder.values.nbytes + around) + PREFIX_BYTES, np.uint8)
    ends = np.empty(count, np.int64)
    while not builder.is_done:
        written = write_records(builder.arrays, builder.values, table, entries, out, ends)
        yield out[: ends[written - 1]], ends[:written]


@cache
def name_table(names: tuple[str, ...], floats: tuple[str, ...]) -> FeatureNames:
    """Feature names as the arrays that the kernels take."""
    encoded = np.array([name.encode() for name in names])
    return FeatureNames(
        text=encoded.view(np.uint8).reshape(len(names), -1),
        lengths=np.strings.str_len(encoded),
        is_float=np.array([name in floats for name in names]),
    )
