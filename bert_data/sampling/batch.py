"""A batch: a dict of 2-D arrays, one row for each instance, under BERT's feature names."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from bert_data.arrays import Array
from bert_data.sampling import batch_kernels as kernels
from bert_data.sampling.batch_kernels import SPECIAL_TOKENS_IN_A_SEQUENCE, Skipped, TemplateArrays
from bert_data.sampling.masking.weight_kernels import ORDINARY_WEIGHT
from bert_data.store.gathering import TokenArrays
from bert_data.tokenizers.template import Template

Batch = dict[str, Array]

BOUNDARY = "token_boundary"
POSITIONS, TRUE_IDS, WEIGHTS = "masked_lm_positions", "masked_lm_ids", "masked_lm_weights"
LABEL = "next_sentence_labels"
POSITION_IDS, SEQUENCE_IDS = "position_ids", "sequence_ids"

# A batch of this many tokens stays in the CPU's cache until it is written.
TOKENS_PER_BATCH = 1 << 16

_SKIPPED = Skipped()


@dataclass(frozen=True)
class Frame:
    """Turns planned rows into batches, by adding special tokens and padding to `length`."""

    length: int
    template: Template

    is_packed: ClassVar[bool] = False

    @cached_property
    def arrays(self) -> TemplateArrays:
        start, between, end = (np.array(ids, np.int32) for ids in self.template.parts)
        return TemplateArrays(start, between, end, self.template.pad, self.template.has_types)

    def count_instances(self, rows: Array) -> int:
        return len(rows)

    def lengths_of(self, rows: Array) -> Array:
        """The length of each planned instance, with its special tokens."""
        return self.row_lengths(rows)

    def row_lengths(self, rows: Array) -> Array:
        """The length of each row's spans, with their special tokens."""
        lengths = np.empty(len(rows), np.int64)
        kernels.measure_rows(np.require(rows, requirements=["C", "W"]), self.arrays, lengths)
        return lengths

    def lengths_for_rate(self, rows: Array) -> Array:
        """What `count_tokens_for_rate` gives for the instances of these rows."""
        return self.lengths_of(rows)

    def divide(self, rows: Array, tokens: int) -> Iterator[Array]:
        """Split rows into batches of about `tokens` tokens, padding included."""
        size = max(1, tokens // self.length)
        return (rows[start : start + size] for start in range(0, len(rows), size))

    def assemble(self, source: TokenArrays, rows: Array) -> Batch:
        """The unmasked instances of some rows, with `token_boundary` if there are word starts."""
        return InstanceBuilder(self, source, rows).next_batch(self.count_instances(rows))


class InstanceBuilder:
    """Builds the instances of some planned rows in turn, in one buffer.

    `words` and `masks` are the tables for those steps, and `cap` is the most predictions.
    """

    def __init__(
        self,
        frame: Frame,
        source: TokenArrays,
        rows: Array,
        words: Any = _SKIPPED,
        masks: Any = _SKIPPED,
        cap: int = 0,
    ) -> None:
        self.length = length = frame.length
        widths = dict.fromkeys(["input_ids", "input_mask", "segment_ids"], length)
        widths[BOUNDARY] = 0 if source.word_starts is None else length
        widths |= dict.fromkeys([POSITION_IDS, SEQUENCE_IDS], length if frame.is_packed else 0)
        widths |= {POSITIONS: cap, TRUE_IDS: cap, WEIGHTS: cap, LABEL: 1}
        self._bounds = np.cumsum([0, *widths.values()])
        # The instance's features, end to end. Floats are there as their bits.
        self.values = np.empty(self._bounds[-1], np.int32)
        self.places = dict(zip(widths, pairwise(self._bounds.tolist()), strict=True))

        *tokens, positions, ids, weights, label = (
            self.values[a:b] for a, b in self.places.values()
        )
        self.arrays = kernels.Builder(
            np.require(rows, requirements=["C", "W"]),
            kernels.Source(
                source.ids,
                _or_empty(source.word_starts, "uint8"),
                _or_empty(source.mask_weights, "int32"),
            ),
            frame.arrays,
            words,
            masks,
            kernels.TokenFeatures._make([*tokens, np.full(length, ORDINARY_WEIGHT, np.int32)]),
            kernels.Predictions(positions, ids, weights.view(np.float32)),
            label,
            progress=np.zeros(3, np.int64),
        )

    @property
    def is_done(self) -> bool:
        return bool(self.arrays.progress[kernels.ROWS_USED] == len(self.arrays.rows))

    @property
    def instances(self) -> int:
        """The number built so far."""
        return int(self.arrays.progress[kernels.INSTANCES])

    @property
    def predictions(self) -> int:
        """The number in the instances built so far."""
        return int(self.arrays.progress[kernels.PREDICTIONS])

    def batches(self, tokens: int = TOKENS_PER_BATCH) -> Iterator[Batch]:
        while not self.is_done:
            yield self.next_batch(max(1, tokens // self.length))

    def next_batch(self, size: int) -> Batch:
        """The next `size` instances, or all that are left."""
        out = np.empty(size * len(self.values), np.int32)
        count = kernels.fill_batch(self.arrays, self.values, self._bounds, size, out)
        batch = {
            name: out[size * start : size * stop].reshape(size, stop - start)[:count]
            for name, (start, stop) in self.places.items()
            if start < stop
        }
        if WEIGHTS in batch:
            batch[WEIGHTS] = batch[WEIGHTS].view(np.float32)
        return batch


def _or_empty(array: Array | None, dtype: str) -> Array:
    # Read-only, as a store's arrays are, so that the same compiled kernel serves.
    return np.frombuffer(b"", dtype) if array is None else array


def count_tokens_for_rate(batch: Batch) -> Array:
    """For each instance, the number of tokens that the masking rate applies to.

    Google's script counts the special tokens too. In a packed instance we do not: that would mask
    more of the text of short sequences, which have more special tokens for their length.
    """
    lengths = batch["input_mask"].sum(axis=1, dtype=np.int32)
    if SEQUENCE_IDS not in batch:
        return lengths
    special = SPECIAL_TOKENS_IN_A_SEQUENCE * batch[SEQUENCE_IDS].max(axis=1)
    return (lengths - special).clip(min=1).astype(np.int32)


def concatenate(batches: Sequence[Batch]) -> Batch:
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def predicted(batch: Batch) -> tuple[Any, Any, Any]:
    """The row, position and true id of each prediction that lies within its sequence."""
    if WEIGHTS not in batch:
        return (np.zeros(0, np.int64),) * 3
    positions = batch[POSITIONS]
    is_real = (batch[WEIGHTS] != 0) & (positions >= 0) & (positions < batch["input_ids"].shape[1])
    slots = np.flatnonzero(is_real)
    return slots // is_real.shape[1], positions.take(slots), batch[TRUE_IDS].take(slots)


def true_ids(batch: Batch) -> Any:
    """`input_ids` with the masks undone."""
    ids = batch["input_ids"].copy()
    rows, positions, hidden = predicted(batch)
    ids[rows, positions] = hidden
    return ids
