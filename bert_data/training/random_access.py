"""Fast random access to instances. Compressed shards are first decoded to a temporary file."""

import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from multiprocessing import context, reduction
from typing import IO, Any

import numpy as np

from bert_data.arrays import Array
from bert_data.cancellation import stop_if_abandoned
from bert_data.display import size
from bert_data.engine.threads import map_in_threads
from bert_data.errors import BertDataError, writing
from bert_data.sampling.batch import Batch
from bert_data.shards.selection import Selection
from bert_data.shards.shard_set import ShardSet

_MIN_BYTES_TO_LOG = 1 << 28

_log = logging.getLogger(__name__)


class DecodedCopy:
    """Decoded instances in an anonymous temporary file, which is freed when its users exit."""

    def __init__(self, selection: Selection, file: IO[bytes]) -> None:
        self._selection = selection
        self._file = file
        self._records = np.asarray(np.memmap(file, _record_type(selection.shard_set), "r"))

    def take(self, numbers: Array) -> Batch:
        records = self._records.take(numbers)
        return {
            each.name: records[each.name].astype(np.float32 if each.is_float else np.int64)
            for each in self._selection.shard_set.layout.features()
        }

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker that is being started shares the file. Any other copy makes its own."""
        if context.get_spawning_popen():
            return _attach, (self._selection, reduction.DupFd(self._file.fileno()))
        return for_random_access, (self._selection,)


def for_random_access(selection: Selection) -> Selection | DecodedCopy:
    """Index the shards, and decode them if they are compressed, once for all workers and epochs."""
    shard_set = selection.shard_set
    shard_set.build_indexes()
    if not any(shard.is_slow_to_seek for shard in shard_set.shards) or not len(selection.indices):
        return selection
    folder = tempfile.gettempdir()
    needed = len(selection.indices) * _record_type(shard_set).itemsize
    if needed > shutil.disk_usage(folder).free // 2:
        _log.warning(
            f"{shard_set.name}: will be slow to read in random order, as a decompressed copy of "
            f"{size(needed)} would take most of the room in {folder}; set TMPDIR to another "
            "folder, or use --format tfrecord or mds, which need no copy"
        )
        return selection
    if needed > _MIN_BYTES_TO_LOG:
        _log.info(f"{shard_set.name}: decompressing {size(needed)} to {folder}, to shuffle it.")
    with writing(folder):
        return DecodedCopy(selection, _decode(selection))


def _attach(selection: Selection, descriptor: Any) -> DecodedCopy:
    return DecodedCopy(selection, os.fdopen(descriptor.detach(), "rb"))


def _record_type(shard_set: ShardSet) -> np.dtype:
    has_small_ids = shard_set.tokenizer is not None and shard_set.tokenizer.dtype == "uint16"
    ids = "u2" if has_small_ids else "i4"
    kinds = {"ids": ids, "flags": "u1", "positions": "u2", "weights": "f4"}
    layout = shard_set.layout
    return np.dtype([(it.name, kinds[it.holds], (layout.width(it),)) for it in layout.features()])


def _decode(selection: Selection) -> IO[bytes]:
    kind = _record_type(selection.shard_set)
    file = tempfile.TemporaryFile()  # noqa: SIM115

    def write_part(part: tuple[int, Iterator[Batch]]) -> None:
        first, batches = part
        for batch in batches:
            stop_if_abandoned()
            records = np.empty(len(batch["input_ids"]), kind)
            for name, values in batch.items():
                records[name] = values
                if (records[name] != values).any():
                    raise BertDataError(
                        f"{selection.shard_set.name}: an instance's {name} is out of range",
                        "run `bert-data validate`",
                    )
            if os.pwrite(file.fileno(), records.data, first * kind.itemsize) < records.nbytes:
                raise OSError("the disk is full")
            first += len(records)

    list(map_in_threads(write_part, zip(selection.part_starts(), selection.parts(), strict=True)))
    return file
