"""The PyTorch dataset that `to_torch` returns for shards."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from bert_data.arrays import Array
from bert_data.sampling.batch import Batch
from bert_data.sampling.recipe import OBJECTIVES
from bert_data.shards.selection import Selection
from bert_data.training.dynamic_masks import DynamicMasks
from bert_data.training.epochs import EpochDataset
from bert_data.training.items import Item, as_items, checked_indices
from bert_data.training.random_access import for_random_access


class TorchDataset(EpochDataset):
    """A map-style dataset of a Hugging Face model's arguments. It can be forked and pickled."""

    def __init__(
        self, selection: Selection, masks: DynamicMasks | None, own_attention_mask: bool
    ) -> None:
        super().__init__()
        shard_set = selection.shard_set
        self.selection = selection
        self.masks = masks
        self.own_attention_mask = own_attention_mask
        self._instances = for_random_access(selection)
        self._length = len(selection.indices)
        layout = masks.layout if masks else shard_set.layout
        self._layout = replace(
            layout, has_label=shard_set.label_names is not None, has_boundaries=False
        )
        self._is_sop = shard_set.label_names == OBJECTIVES["sop"].label_names

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> Item:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> Sequence[Item]:
        """The items of a whole batch, which is how a DataLoader asks for them."""
        batch = self._read(checked_indices(indices, self._length))
        return as_items(batch, self._layout, self._is_sop, self.own_attention_mask)

    def _read(self, numbers: Array) -> Batch:
        batch = self._instances.take(numbers)
        if not self.masks:
            return batch
        keys = self.selection.shard_set.record_keys(self.selection.pick(numbers))
        epoch = self.epoch
        if epoch is None and not self.masks.are_fixed:
            keys ^= _random_keys(len(keys))
        return self.masks.apply(batch, keys, epoch or 0)


def _random_keys(count: int) -> Array:
    """Random keys from torch's generator, so that `torch.manual_seed` reproduces the masks."""
    keys = torch.empty(count, dtype=torch.int64, device="cpu").random_().numpy()
    # A `worker_init_fn` may seed that generator alike in every pass. This seed is new in each.
    worker = torch.utils.data.get_worker_info()
    return keys ^ worker.seed % 2**63 if worker else keys
