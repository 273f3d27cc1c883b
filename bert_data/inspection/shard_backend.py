"""The `Backend` that reads shards."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bert_data.arrays import Array
from bert_data.config.settings import DEFAULT_SOURCE
from bert_data.errors import BertDataError, import_extra
from bert_data.inspection.backend import Backend, Batching, Randomness
from bert_data.inspection.facts import card_facts
from bert_data.inspection.instance import Instance
from bert_data.inspection.origins import OriginFinder
from bert_data.inspection.sources import Facts
from bert_data.inspection.statistics import Statistics, measure
from bert_data.inspection.text_search import TextSearch
from bert_data.sampling.batch import Batch
from bert_data.shards.selection import Selection, rebatch
from bert_data.shards.sequence_sources import read_sequence_sources
from bert_data.shards.shard_set import ShardSet
from bert_data.training.dynamic_masks import dynamic_masks


@dataclass(frozen=True)
class ShardBackend(Backend):
    selection: Selection
    origins: OriginFinder

    @classmethod
    def of(cls, shard_set: ShardSet) -> Self:
        return cls(Selection(shard_set), OriginFinder(shard_set))

    @property
    def shard_set(self) -> ShardSet:
        return self.selection.shard_set

    @property
    def name(self) -> str:
        return self.shard_set.name

    @property
    def is_whole(self) -> bool:
        return self.selection.chosen is None

    @property
    def indices(self) -> range | Array:
        return self.selection.indices

    def select(self, indices: range | Array) -> Self:
        return replace(self, selection=Selection(self.shard_set, indices))

    def instances(self) -> Iterator[Instance]:
        indices = itertools.count() if self.is_whole else map(int, self.indices)
        for batch in self.selection.blocks():
            for row in range(len(batch["input_ids"])):
                yield Instance(batch, row, self.shard_set, next(indices), self.origins.origins_of)

    def batches(self, batch_size: int, drop_remainder: bool) -> Iterator[Batch]:
        return rebatch(self.selection.blocks(), batch_size, drop_remainder)

    def find(self, text: str | None, source: str | None) -> Iterator[int]:
        """An instance's source is that of segment A or, if it is packed, of any sequence."""
        tokens = None if source is None else self.origins.token_range_of(source)
        search = None if text is None else self._search_for(text)
        first = 0
        for batch in self.selection.blocks():
            places = first + np.arange(len(batch["input_ids"]))
            first += len(places)
            indices = places if self.is_whole else self.selection.pick(places)
            matches = np.ones(len(indices), bool)
            if tokens is not None:
                matches = self.origins.start_within(indices, tokens)
            if search:
                matches[matches] = search.is_in({name: it[matches] for name, it in batch.items()})
            yield from indices[matches].tolist()

    def card_facts(self) -> Facts:
        return card_facts(self.selection)

    def measure(self, batch_size: int) -> Statistics:
        return measure(self.selection, batch_size)

    def eval_sets(self) -> dict[str, Self]:
        if not (shard_set := self.shard_set.eval_split()):
            return {}
        held_out = self.of(shard_set)
        names = [it.name for it in shard_set.sources] or [DEFAULT_SOURCE]  # Format 1 names none.
        if len(names) == 1:
            return {names[0]: held_out}
        if not (sequences := read_sequence_sources(shard_set)):
            raise BertDataError(
                f"{shard_set.name}: an origins file is missing or damaged",
                "run the command that wrote the folder again, which repairs it",
            )
        found = sequences.instances_by_source()
        return {names[source]: held_out.select(found[source]) for source in found}

    def to_torch(self, own_attention_mask: bool, randomness: Randomness) -> Any:
        import_extra("torch", "torch")
        from bert_data.training.torch_loader import TorchDataset

        masks = dynamic_masks(self.shard_set, randomness.seed, randomness.masking)
        return TorchDataset(self.selection, masks, own_attention_mask)

    def to_tensorflow(self, batching: Batching, randomness: Randomness) -> Any:
        import_extra("tensorflow", "tensorflow")
        from bert_data.training.tensorflow_loader import LoaderSettings, load

        masking, seed, shuffle, epoch = randomness
        settings = LoaderSettings(**batching._asdict(), shuffle=shuffle, seed=seed, epoch=epoch)
        return load(self.selection, settings, dynamic_masks(self.shard_set, seed, masking))

    def _search_for(self, text: str) -> TextSearch:
        if self.shard_set.tokenizer is None:
            raise BertDataError(f"{self.name}: has no vocabulary to search with", "pass --vocab")
        return TextSearch(self.shard_set.tokenizer, text)
