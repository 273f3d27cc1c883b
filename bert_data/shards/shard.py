"""The interface for reading one shard file, whatever its format."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import msgspec

from bert_data.arrays import Array
from bert_data.errors import BertDataError
from bert_data.io.files import Count
from bert_data.sampling.batch import Batch, concatenate
from bert_data.shards.layout import Layout


class ShardFault(BertDataError):
    """Damage to a shard, or to one of its records. Records are numbered from 0."""

    def __init__(self, path: str, record: int | None, cause: str) -> None:
        place = path if record is None else f"{path}, record {record}"
        super().__init__(f"{place}: {cause}", "restore the file, or create it again")
        self.args = path, record, cause  # for pickling
        self.path = path
        self.record = record


class Sections(msgspec.Struct, frozen=True):
    """Where a shard's sections start and end, so that a reader at a URL can fetch just one."""

    records: list[Count]
    bytes: list[Count]

    def __post_init__(self) -> None:
        for bounds in self.records, self.bytes:
            if bounds[:1] != [0] or len(bounds) != len(self.records) or bounds != sorted({*bounds}):
                raise ValueError("a shard's sections do not follow each other")


class Parsed(NamedTuple):
    """A batch of the valid records of a block, their numbers, and the faults of the others."""

    batch: Batch
    numbers: Array
    faults: list[ShardFault]

    def valid_batch(self) -> Batch:
        """The batch. Raises the first fault, if there is one."""
        if self.faults:
            raise self.faults[0]
        return self.batch


class Shard(ABC):
    """One shard file, read as batches with BERT's feature names. It holds no open file."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.sections: Sections | None = None  # set if a manifest lists them

    @property
    def is_slow_to_seek(self) -> bool:
        """Whether reading one record means decompressing many."""
        return False

    def trainer_flags(self, layout: Layout) -> dict[str, Any]:
        """The flags that a trainer needs to parse it, if the file does not describe itself."""
        return {}

    @abstractmethod
    def count(self) -> int:
        """The number of records. Once this is known, `take` is quick."""

    @abstractmethod
    def find_layout(self) -> Layout | None:
        """The layout of the first record. None if the file is empty."""

    @abstractmethod
    def blocks(self, layout: Layout) -> Iterator[Parsed]:
        """All the records, in order."""

    @abstractmethod
    def take(self, numbers: Array, layout: Layout) -> Batch:
        """The records with these ascending numbers."""

    @classmethod
    def take_from(cls, wanted: Sequence[tuple[Self, Array]], layout: Layout) -> Batch:
        """Some records of each of several shards. A format may parse them all at once."""
        return concatenate([shard.take(numbers, layout) for shard, numbers in wanted])


def faults_at(
    wanted: Sequence[tuple[Shard, Array]], rows: Array, causes: Sequence[str]
) -> list[ShardFault]:
    """The faults for some rows of a batch. `wanted` lists the records that make up the batch."""
    if not len(rows):
        return []
    places = [(shard.path, number) for shard, numbers in wanted for number in numbers.tolist()]
    faulty = zip((places[row] for row in rows.tolist()), causes, strict=True)
    return [ShardFault(path, number, cause) for (path, number), cause in faulty]
