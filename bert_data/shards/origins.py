"""Writes the origins files, which say where each instance came from.

A split has one file that lists its documents, each with the offset of its first token. Each shard
has one file with the spans of its instances, as offsets into the same tokens.
"""

import re

import numpy as np

from bert_data.arrays import Array, windows
from bert_data.io import files
from bert_data.readers.documents import ORIGIN
from bert_data.sampling.plan import Plan
from bert_data.sampling.rows import ROW, A, instance_bounds
from bert_data.store.token_store import TokenStore

DOCUMENT = np.dtype([("start", "<i8"), *ORIGIN.descr])
SPANS = np.dtype([("starts", "<i8", (2,)), ("lengths", "<i2", (2,))])
# For a packed shard. Its instances count from 0.
SEQUENCES = np.dtype([("instance", "<i8"), ("start", "<i8"), ("length", "<i2")])

# A trainer's glob may be `*train*`, `*eval*` or `*-of-*`, so the names have none of those.
_PREFIXES = {"train": "origins", "eval": "origins_held_out"}
_NAME = re.compile(r"origins(_held_out)?_(documents|\d+)\.npy")


def documents_name(split: str) -> str:
    return f"{_PREFIXES[split]}_documents.npy"


def spans_name(split: str, shard: int) -> str:
    return f"{_PREFIXES[split]}_{shard:05}.npy"


def is_origins_file(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def write_documents(store: TokenStore, name: str, file: files.NewFile) -> None:
    text = store.open()
    _write_header(file, DOCUMENT, text.num_documents)
    firsts = windows(text.document_offsets[:-1])
    for origins, sentences in zip(windows(text.origins), firsts, strict=True):
        documents = np.empty(len(origins), DOCUMENT)
        documents["start"] = text.sentence_offsets[sentences]
        documents[["source", "file", "line"]] = origins
        file.write(documents.view(np.uint8))


def write_spans(plan: Plan, low: int, high: int, name: str, file: files.NewFile) -> None:
    """Write the spans of the shard with this range of keys."""
    _write_header(file, SPANS, plan.count_between(low, high))
    # The spans are contiguous bytes of each row, and NumPy copies bytes far faster than fields.
    first = ROW["key"].itemsize
    for rows in plan.rows_between(low, high):
        file.write(
            rows.view(np.uint8).reshape(len(rows), -1)[:, first:][:, : SPANS.itemsize].copy()
        )


def write_sequences(plan: Plan, low: int, high: int, name: str, file: files.NewFile) -> None:
    """Write the sequences of the packed shard with this range of keys."""
    _write_header(file, SEQUENCES, plan.count_between(low, high))
    first = 0
    for rows in plan.rows_between(low, high):
        sizes = np.diff(instance_bounds(rows))
        sequences = np.empty(len(rows), SEQUENCES)
        sequences["instance"] = np.repeat(first + np.arange(len(sizes)), sizes)
        sequences["start"] = rows["starts"][:, A]
        sequences["length"] = rows["lengths"][:, A]
        file.write(sequences.view(np.uint8))
        first += len(sizes)


def as_sequences(spans: Array) -> Array:
    """Convert either kind of spans file to `SEQUENCES`. A and B each become a sequence."""
    if spans.dtype == SEQUENCES:
        return spans
    sequences = np.empty(2 * len(spans), SEQUENCES)
    sequences["instance"] = np.arange(len(sequences)) // 2
    sequences["start"] = spans["starts"].ravel()
    sequences["length"] = spans["lengths"].ravel()
    return sequences


def _write_header(file: files.NewFile, dtype: np.dtype, length: int) -> None:
    header = {"descr": dtype.descr, "fortran_order": False, "shape": (length,)}
    np.lib.format.write_array_header_1_0(file, header)
