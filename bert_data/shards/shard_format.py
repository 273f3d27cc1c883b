"""The interface of a shard format, and the names of shard files."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from bert_data.arrays import Array
from bert_data.config.settings import SHARD_FORMATS, OutputSettings
from bert_data.io.files import NewFile
from bert_data.sampling.batch import Batch, InstanceBuilder
from bert_data.sampling.recipe import OBJECTIVES
from bert_data.shards.layout import Layout
from bert_data.shards.manifest import ShardManifest, ShardRecord
from bert_data.shards.shard import Sections, Shard

INDEX_FILE = "index.json"

_SHARD_NAME = re.compile(r"(train|eval)(?:-\d{5,}-of-|/shard\.)\d{5,}\.(\w+)")
_INDEX_NAME = re.compile(rf"(train|eval)/{re.escape(INDEX_FILE)}")


@dataclass(frozen=True)
class ShardContent:
    """The instances of a shard, and what a format may need to know before the first.

    A format iterates over it for batches, or passes each builder to a kernel of its own.
    """

    builders: Iterable[InstanceBuilder]
    lengths: Callable[[], Array]  # computes each instance's length
    pad_id: int

    def __iter__(self) -> Iterator[Batch]:
        for builder in self.builders:
            yield from builder.batches()


class ShardFormat(ABC):
    """A kind of shard file, named by its suffix. Each format's module has one as its `FORMAT`."""

    # Its usual size, relative to TFRecords. This decides the number of shards, so it never changes.
    relative_size = 1.0
    # Whether instances that are not pairs have a label too, which is then always 0.
    always_has_label = False
    # Whether each split is a folder, in which `index` lists the shards.
    has_split_folders = False

    @abstractmethod
    def write(self, file: NewFile, content: ShardContent, layout: Layout) -> Sections | None:
        """Write a shard. A format with no index of its own returns the sections of a large one."""

    @abstractmethod
    def open(self, path: str) -> Shard: ...

    @abstractmethod
    def how_to_load(self, folder: str, layout: Layout) -> tuple[str, str]:
        """A heading and a line for the summary, which say how a trainer takes the shards."""

    def describe_trainer(
        self, directory: str, layout: Layout, manifest: ShardManifest
    ) -> tuple[str, str] | None:
        """Return the summary's label and line for another project's trainer that reads them."""
        return None

    def index(self, shards: Sequence[ShardRecord], layout: Layout) -> bytes:
        """The content of a split's `index.json`."""
        raise NotImplementedError("only a format with split folders has an index")

    def holds_only_ids(self, layout: Layout) -> bool:
        """Whether the format's trainer wants such records to have no other feature, or padding."""
        return False

    def cautions(self, layout: Layout) -> Iterable[tuple[str, str]]:
        """A (cause, fix) pair for each reason that the format's trainers cannot use a layout."""
        return ()


def shard_format(name: str) -> ShardFormat:
    return import_module(f"bert_data.shards.{name}").FORMAT


def layout_of(options: Mapping[str, Any], keeps_segmentation: bool = False) -> Layout:
    """The layout that a recipe's options give. See `ShardResults.keeps_segmentation`."""
    objective = OBJECTIVES[options["objective"]]
    return Layout(
        options["max_seq_length"],
        options["max_predictions_per_seq"],
        options["schema"],
        has_label=bool(objective.label_names) or shard_format(options["format"]).always_has_label,
        is_packed=options["pack"],
        may_have_pairs=objective.max_segments > 1,
        has_boundaries=keeps_segmentation or options["schema"] == "albert",
    )


def format_of(path: str) -> ShardFormat:
    """A file's format, by its suffix. Other programs' TFRecords have any suffix, or none."""
    suffix = os.path.splitext(path)[1][1:]
    return shard_format(suffix if suffix in SHARD_FORMATS else OutputSettings.format)


def open_shard(path: str) -> Shard:
    return format_of(path).open(path)


def shard_name(split: str, index: int, count: int, format: str) -> str:
    if shard_format(format).has_split_folders:
        return f"{split}/shard.{index:05d}.{format}"
    return f"{split}-{index:05d}-of-{count:05d}.{format}"


def split_of(name: str) -> str | None:
    """The split of the shard with this file name, or None if it is not one of our shard names."""
    match = _SHARD_NAME.fullmatch(name)
    return match[1] if match and match[2] in SHARD_FORMATS else None


def folder_and_name(path: str) -> tuple[str, str]:
    """Split a path into its output folder and its name there, which may have a split's folder."""
    folder, name = os.path.split(path)
    parent, split = os.path.split(folder)
    nested = f"{split}/{name}"
    return (parent, nested) if split_of(nested) or _INDEX_NAME.fullmatch(nested) else (folder, name)
