"""Masking a batch. Each instance's masks depend on its key and the seed, and on nothing else."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from bert_data.arrays import Array
from bert_data.config.settings import MaskSettings
from bert_data.errors import BertDataError, UsageError
from bert_data.native.keyed_random import new_stream, purpose_key
from bert_data.sampling.batch import BOUNDARY, SEQUENCE_IDS, Batch, count_tokens_for_rate
from bert_data.sampling.batch_kernels import Predictions
from bert_data.sampling.masking.token_kernels import (
    STATES_AT_ONCE,
    ChosenPositions,
    MaskRules,
    TokenMasks,
    WeightedTokenMasks,
    mask_batch,
)
from bert_data.sampling.masking.weight_kernels import ORDINARY_WEIGHT, weigh_tokens
from bert_data.sampling.masking.weights import (
    WeightsRecord,
    build_lexicon,
    entries_of,
    read_weights,
)
from bert_data.sampling.masking.word_kernels import GROUP_LENGTHS, WordCandidates, WordMasks
from bert_data.tokenizers.tokenizer import Tokenizer


class Masker:
    """Masks batches by tokens, whole words or spans, as its settings say."""

    def __init__(self, settings: MaskSettings, tokenizer: Tokenizer, seed: int) -> None:
        special = tokenizer.special
        protected = map(tokenizer.require, tokenizer.settings.protect)
        replacements = sorted({*tokenizer.ordinary_ids().tolist(), *protected})
        if settings.goes_by_words and not tokenizer.marks_words:
            raise UsageError(
                f"{tokenizer.name}: its tokens do not show where a word starts",
                "use --masking token, and no --mask-weights",
            )
        self.settings = settings
        self.rules = MaskRules(
            masked_lm_prob=settings.masked_lm_prob,
            mask_share=settings.mask_token_prob,
            random_share=settings.random_token_prob,
            mask_id=tokenizer.require(special.mask),
            cls_id=tokenizer.require(special.cls),
            sep_id=tokenizer.require(special.sep),
            replacements=np.array(replacements, np.int32),
            purpose=purpose_key(seed, "masks"),
        )
        if not len(self.rules.replacements):
            raise BertDataError(
                f"{tokenizer.name}: the vocabulary has only special tokens",
                "make one with `bert-data build-vocab`",
            )
        self.span_lengths = np.zeros(0)
        if settings.masking == "span":
            shares = np.cumprod(
                [1.0] + [1 - settings.span_end_prob] * (settings.max_span_words - 1)
            )
            self.span_lengths = np.cumsum(shares) / np.cumsum(shares)[-1]
        self.weights_record = self._lexicon = None
        if settings.mask_weights:
            weights = read_weights(settings.mask_weights)
            self.weights_record = WeightsRecord.of(weights)
            self._lexicon = build_lexicon(entries_of(weights, tokenizer), tokenizer)
        self._seed = seed
        self._vocabulary_identity = tokenizer.identity()

    def identity(self) -> list[object]:
        """Everything that decides the masks, for a task's fingerprint."""
        weights = self.weights_record.xxh3 if self.weights_record else None
        settings = replace(self.settings, mask_weights=weights)
        return [settings, self._vocabulary_identity, self._seed]

    def mask(
        self, batch: Batch, keys: Array, epoch: int | None = None, rates: Array | None = None
    ) -> Batch:
        """Change `input_ids` in place, and return the batch with its `masked_lm_*` features.

        The arrays are int32, and the ids are within the vocabulary. If the settings go by words,
        the batch has its `token_boundary`. Each `epoch` has other masks. `rates` gives each row a
        `masked_lm_prob` of its own, up to that of the settings.
        """
        rules = self.rules
        if epoch is not None:
            rules = rules._replace(purpose=purpose_key(self._seed, "masks", epoch))
        instances, length = batch["input_ids"].shape
        if len(keys) != instances:
            raise ValueError("each instance needs a key")
        ids, lengths = batch["input_ids"], batch["input_mask"].sum(axis=1)
        for_rate = count_tokens_for_rate(batch).astype(np.int64)
        boundaries = weights = np.empty((instances, 0), np.int32)
        if self.settings.goes_by_words:
            boundaries = batch[BOUNDARY]
            firsts = np.arange(instances) * length
            weights = self.weigh(ids.ravel(), boundaries.ravel(), firsts, firsts + lengths)
            weights = weights.reshape(ids.shape)
        unmasked = ids, boundaries, weights, lengths, for_rate, np.array(keys, np.uint64)
        cap = self.settings.prediction_cap(length)
        positions, true_ids = np.zeros((2, instances, cap), np.int32)
        out = Predictions(positions, true_ids, np.zeros((instances, cap), np.float32))

        masks = self.tables(length, is_packed=SEQUENCE_IDS in batch)
        rates = np.full(instances, rules.masked_lm_prob) if rates is None else rates
        for first, stop in pairwise([*np.flatnonzero(np.diff(rates, prepend=-1)), instances]):
            mask_batch(
                masks._replace(rules=rules._replace(masked_lm_prob=float(rates[first]))),
                tuple(array[first:stop] for array in unmasked),
                Predictions(*(array[first:stop] for array in out)),
            )
        return batch | {f"masked_lm_{name}": array for name, array in out._asdict().items()}

    def tables(self, length: int, is_packed: bool) -> TokenMasks | WeightedTokenMasks | WordMasks:
        """What a kernel needs to mask instances of this length. Each thread needs its own."""
        rules, stream = self.rules, new_stream()
        if self.settings.masking != "token":
            # Spans drawn over a whole instance would seldom land in its short sequences.
            by_sequence = is_packed and self.settings.masking == "span"
            scratch = _new_candidates(length), new_choice(length)
            return WordMasks(rules, stream, self.span_lengths, by_sequence, *scratch)
        states = np.zeros(length + -length % STATES_AT_ONCE, np.uint8)
        if self._lexicon:
            return WeightedTokenMasks(rules, stream, states, *np.empty((3, length), np.int64))
        return TokenMasks(rules, stream, states)

    def weigh(self, ids: Array, boundaries: Array, firsts: Array, ends: Array) -> Array:
        """Each token's mask weight. An entry matches only within one `ids[first:end]`."""
        weights = np.full_like(ids, ORDINARY_WEIGHT)
        if self._lexicon:
            weigh_tokens(self._lexicon, ids, boundaries, firsts, ends, weights)
        return weights


def new_choice(length: int) -> ChosenPositions:
    return ChosenPositions(np.zeros(length // 64 + 1, np.int64), np.empty(length, np.int32))


def _new_candidates(length: int) -> WordCandidates:
    is_start, starts, weights, groups = np.empty((4, length + 1), np.int32)
    masses, sums = np.empty(len(GROUP_LENGTHS) + 1, np.int64), np.empty(length, np.int64)
    return WordCandidates(is_start, starts, weights, groups, masses, sums)
