"""Dynamic masking: unmasked shards are masked as they are read, differently in each epoch."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bert_data.arrays import Array
from bert_data.config.options import check_options
from bert_data.config.settings import MaskSettings
from bert_data.errors import BertDataError, UsageError
from bert_data.native.hashing import hash_slices
from bert_data.sampling.batch import BOUNDARY, Batch
from bert_data.sampling.masking.masker import Masker
from bert_data.shards.shard_set import ShardSet
from bert_data.tokenizers.words import WordFinder


class DynamicMasks:
    """Masks batches. An instance's masks follow from the seed, the epoch, its key and its tokens.

    So they do not depend on the framework, the batch size, the order, or the number of workers.
    The eval split has the same masks in every epoch, so that its losses can be compared.
    """

    def __init__(self, shard_set: ShardSet, settings: MaskSettings, seed: int) -> None:
        tokenizer = shard_set.tokenizer
        layout = shard_set.layout
        if tokenizer is None:
            raise UsageError(
                f"{shard_set.name}: masking needs the vocabulary", "pass vocab= to open_dataset"
            )
        self.layout = replace(
            layout,
            max_predictions_per_seq=settings.prediction_cap(layout.max_seq_length),
            has_boundaries=layout.schema == "albert",
        )
        self.settings, self.seed = settings, seed
        self.are_fixed = shard_set.is_eval
        self._masker = Masker(settings, tokenizer, seed)
        self._words = WordFinder(tokenizer) if settings.goes_by_words else None
        self._vocab_size = len(tokenizer)
        self._name = shard_set.name

    def apply(self, batch: Batch, keys: Array, epoch: int) -> Batch:
        """Mask a copy of the batch. `keys`, of int64, tell instances with equal tokens apart."""
        ids, mask = batch["input_ids"], batch["input_mask"]
        if ids.min() < 0 or ids.max() >= self._vocab_size or mask.min() < 0 or mask.max() > 1:
            raise BertDataError(
                f"{self._name}: an instance does not fit the vocabulary", "run `bert-data validate`"
            )
        batch = {name: np.array(array, np.int32, order="C") for name, array in batch.items()}
        # With the tokens in the key, two datasets do not mask the same positions row for row.
        bounds = np.arange(0, ids.size + 1, ids.shape[1])
        keys = keys.view(np.uint64) ^ hash_slices(batch["input_ids"].ravel(), bounds)
        if self._words:
            lengths = batch["input_mask"].sum(axis=1)
            batch[BOUNDARY] = self._words.in_rows(batch["input_ids"], lengths, batch.get(BOUNDARY))
        masked = self._masker.mask(batch, keys, 0 if self.are_fixed else epoch)
        return {name: masked[name] for name in self.layout.widths()}


def dynamic_masks(
    shard_set: ShardSet, seed: int, options: Mapping[str, Any]
) -> DynamicMasks | None:
    """The masks for a loader, or None if the shards are masked already or are to stay unmasked."""
    check_options(options, (MaskSettings,))
    if not shard_set.layout.max_predictions_per_seq:
        settings = MaskSettings.pick(options)
        return None if settings.masking == "none" else DynamicMasks(shard_set, settings, seed)
    if options:
        raise UsageError(
            f"{shard_set.name}: is masked already, so {next(iter(options))} has no effect",
            "create the shards with --masking none to mask them as they are read",
        )
    return None
