"""`Backend`: where a `Dataset`'s instances come from."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from bert_data.arrays import Array
from bert_data.inspection.instance import Instance
from bert_data.inspection.sources import Facts
from bert_data.inspection.statistics import Statistics
from bert_data.sampling.batch import Batch


class Batching(NamedTuple):
    """How `to_tensorflow` makes batches, and which of them this host gets."""

    batch_size: int
    drop_remainder: bool
    num_hosts: int
    host_index: int


class Randomness(NamedTuple):
    """A loader's arguments for the order and the masks."""

    masking: Mapping[str, Any]
    seed: int = 0
    shuffle: bool = True
    epoch: int = 0


class Backend(ABC):
    """Some or all of the instances of shards, or of a stream. `Dataset` checks the arguments."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def is_whole(self) -> bool:
        """False for a slice, a sample or a search's results."""

    @property
    @abstractmethod
    def indices(self) -> range | Array:
        """The number that each of its instances has in the whole."""

    @abstractmethod
    def select(self, indices: range | Array) -> Self:
        """The instances with these numbers in the whole."""

    @abstractmethod
    def instances(self) -> Iterator[Instance]: ...

    def instances_at(self, indices: Iterator[int]) -> Iterator[Instance]:
        """The instances with these numbers in the whole, read together."""
        return self.select(np.fromiter(indices, np.int64)).instances()

    @abstractmethod
    def batches(self, batch_size: int, drop_remainder: bool) -> Iterator[Batch]: ...

    @abstractmethod
    def find(self, text: str | None, source: str | None) -> Iterator[int]:
        """The indices of the instances that match, in order."""

    @abstractmethod
    def card_facts(self) -> Facts:
        """The facts that are known without reading the instances."""

    @abstractmethod
    def measure(self, batch_size: int) -> Statistics: ...

    @abstractmethod
    def eval_sets(self) -> Mapping[str, Self]: ...

    @abstractmethod
    def to_torch(self, own_attention_mask: bool, randomness: Randomness) -> Any: ...

    @abstractmethod
    def to_tensorflow(self, batching: Batching, randomness: Randomness) -> Any: ...
