"""Writes a plan's instances as shards, after choosing their number and checking the disk space."""

import io
import math
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec
import numpy as np

from bert_data.arrays import Array
from bert_data.config.settings import OutputSettings
from bert_data.display import size
from bert_data.engine.helpers import in_background
from bert_data.engine.job import Job
from bert_data.engine.output_folder import OutputFolder
from bert_data.engine.publishing import FileGroup, FileWriter
from bert_data.engine.threads import usable_cores
from bert_data.errors import RunFailure, UsageError
from bert_data.io import files
from bert_data.io.files import FileRecord
from bert_data.native.jit import runs_without_compiling
from bert_data.sampling.batch import TOKENS_PER_BATCH, InstanceBuilder
from bert_data.sampling.planning import Split
from bert_data.sampling.recipe import Recipe
from bert_data.sampling.rows import ROW
from bert_data.shards import origins
from bert_data.shards.layout import Layout
from bert_data.shards.manifest import ShardRecord, ShardResults
from bert_data.shards.shard import Sections
from bert_data.shards.shard_format import (
    INDEX_FILE,
    ShardContent,
    shard_format,
    shard_name,
    split_of,
)

_MIN_SHARD_BYTES, _MAX_SHARD_BYTES = 64_000_000, 1_000_000_000
_SHARDS_BEFORE_GROWING = 1024
# In a TFRecord, with 30,000 pieces.
_BYTES_PER_VALUE = {"ids": 2.1, "flags": 1, "positions": 1, "weights": 4}
_MIN_BYTES_PER_TOKEN = 1  # even in Parquet, which is compressed
_DISK_MARGIN = 1.01


def count_shards(split: Split, layout: Layout, settings: OutputSettings) -> int:
    """The number of shards: as asked, or else from a size estimate that no library affects."""
    asked = settings.num_shards if split.name == "train" else None
    instances = split.plan.num_instances
    if asked and asked > instances:
        raise UsageError(
            f"--num-shards {asked} is more than the {instances:,} instances", "ask for fewer"
        )
    record_bytes = 20 + sum(
        12 + len(feature.name) + _BYTES_PER_VALUE[feature.holds] * layout.width(feature)
        for feature in layout.features()
    )
    total = int(instances * record_bytes * shard_format(settings.format).relative_size)
    each = min(max(total / _SHARDS_BEFORE_GROWING, _MIN_SHARD_BYTES), _MAX_SHARD_BYTES)
    return asked or math.ceil(total / each)


class ShardCounts(NamedTuple):
    """What a worker counted while it wrote a shard."""

    instances: int
    predictions: int
    sections: Sections | None

    def record(self, file: FileRecord) -> ShardRecord:
        """The manifest's entry for the shard in this file."""
        split, sections = split_of(file.name) or "", self.sections or msgspec.UNSET
        return ShardRecord(
            file.name, file.bytes, file.xxh3, split, self.instances, self.predictions, sections
        )


class Sample(NamedTuple):
    """What a few instances came to."""

    lengths_for_rate: Array
    predictions: int
    bytes: int


@dataclass(frozen=True)
class ShardWriter:
    """Builds and writes any shard of a split. It is sent to the workers."""

    split: Split
    key_bounds: Sequence[int]
    recipe: Recipe
    layout: Layout
    format: str

    @property
    def count(self) -> int:
        return len(self.key_bounds) - 1

    @cached_property
    def numbers(self) -> dict[str, int]:
        """Each shard's number, by its name."""
        name = self.split.name
        return {shard_name(name, n, self.count, self.format): n for n in range(self.count)}

    def __call__(self, name: str, file: files.NewFile) -> ShardCounts:
        low, high = self.key_bounds[self.numbers[name] : self.numbers[name] + 2]
        return self._write(file, partial(self.split.plan.rows_between, low, high))

    def file_group(self, side_files: Mapping[str, FileWriter]) -> FileGroup[ShardCounts]:
        """The shards, the files of their origins, and any other side files."""
        label = f"Writing {self.split.name}"
        return FileGroup(label, [*self.numbers], self, {**self._origins_files(), **side_files})

    def indexes(self) -> dict[str, Callable[[ShardResults], bytes]]:
        """The file that lists the shards for the format's own readers, if it has one."""
        format, split = shard_format(self.format), self.split.name

        def index(results: ShardResults) -> bytes:
            return format.index([it for it in results.shards if it.split == split], self.layout)

        return {f"{split}/{INDEX_FILE}": index} if format.has_split_folders else {}

    @cached_property
    def sample(self) -> Sample:
        """Write one batch of the split's first instances to memory."""
        rows = next(self.recipe.frame.divide(self.split.plan.sample(), TOKENS_PER_BATCH))
        file = files.NewFile("", io.BytesIO())
        counts = self._write(file, lambda: [rows])
        return Sample(self.recipe.frame.lengths_for_rate(rows), counts.predictions, file.size)

    def predict_bytes(self) -> int:
        """Estimate the total size of the shards."""
        sample = self.sample
        return sample.bytes * self.split.plan.num_instances // len(sample.lengths_for_rate)

    def _write(self, file: files.NewFile, all_rows: Callable[[], Iterable[Array]]) -> ShardCounts:
        recipe, instances, predictions = self.recipe, 0, 0

        def builders() -> Iterator[InstanceBuilder]:
            nonlocal instances, predictions
            for rows in all_rows():
                for builder in recipe.builders(self.split.store, rows, self.layout.has_boundaries):
                    yield builder
                    instances += builder.instances
                    predictions += builder.predictions

        def lengths() -> Array:
            return np.concatenate([*map(recipe.frame.lengths_of, all_rows())])

        content = ShardContent(builders(), lengths, recipe.frame.template.pad)
        sections = shard_format(self.format).write(file, content, self.layout)
        return ShardCounts(instances, predictions, sections)

    def _origins_files(self) -> dict[str, FileWriter]:
        name = self.split.name
        write = origins.write_sequences if self.layout.is_packed else origins.write_spans
        documents = partial(origins.write_documents, self.split.store)
        return {origins.documents_name(name): documents} | {
            origins.spans_name(name, number): partial(write, self.split.plan, low, high)
            for number, (low, high) in enumerate(pairwise(self.key_bounds))
        }


def compiling_meanwhile(
    job: Job, recipe: Recipe, id_type: str, layout: Layout, format: str
) -> AbstractContextManager[None]:
    """Have a helper compile the kernels that write shards, if they are not in the cache yet.

    They take the longest, and this process has those of the earlier stages to compile.
    """
    write = partial(_write_example, recipe, id_type, layout, format)
    if (job.workers or usable_cores()) < 2 or runs_without_compiling(write):
        return nullcontext()
    return in_background(write)


def _write_example(recipe: Recipe, id_type: str, layout: Layout, format: str) -> None:
    builder = recipe.example(id_type, layout.has_boundaries)
    lengths = np.array([recipe.frame.template.count_special(1)])
    content = ShardContent([builder], lambda: lengths, recipe.frame.template.pad)
    shard_format(format).write(files.NewFile("", io.BytesIO()), content, layout)


def check_disk_space(
    job: Job, output: OutputFolder[Any, Any], writers: Sequence[ShardWriter]
) -> bool:
    """Raise if the shards will not fit on the disk. True if they fit even beside the old ones."""
    sizes = [writer.predict_bytes() for writer in writers]
    needed = sum(sizes)
    if files.is_url(output.path):  # Each worker holds one shard, until it has uploaded it.
        needed = min(needed, sizes[0] // writers[0].count * (job.workers or usable_cores()))
        _require_space(str(job.scratch.parent), "the shards need about", needed * _DISK_MARGIN)
        return False
    _require_space(
        output.path, "the shards need about", needed * _DISK_MARGIN, output.bytes_in_use()
    )
    return needed * _DISK_MARGIN < shutil.disk_usage(output.path).free


def check_least_space(job: Job, output: OutputFolder[Any, Any], tokens: int, length: int) -> None:
    """Raise before planning if even a lower bound on the plan or the shards will not fit."""
    if not files.is_url(output.path):
        needed = tokens * _MIN_BYTES_PER_TOKEN
        _require_space(output.path, "the shards need at least", needed, output.bytes_in_use())
    planned = sum(path.stat().st_size for path in job.scratch.iterdir())  # left by an interruption
    needed = tokens // length * ROW.itemsize
    _require_space(str(job.scratch.parent), "the plan needs at least", needed, planned)


def _require_space(folder: str, subject: str, needed: float, reusable: int = 0) -> None:
    available = shutil.disk_usage(folder).free + reusable
    if needed > available:
        raise RunFailure(
            f"{folder}: {subject} {size(needed)}, and there is room for {size(available)}",
            "free some space and run the same command again, or lower --dupe-factor or repeat",
        )
