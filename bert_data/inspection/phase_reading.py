"""Reading the rows of a stream's phase, in the form that shards give theirs."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from bert_data.arrays import Array
from bert_data.sampling.batch import Batch
from bert_data.sampling.recipe import OBJECTIVES
from bert_data.sampling.stream.rows import PhaseRows, Stream
from bert_data.shards.decoder import Decoder
from bert_data.shards.layout import Layout
from bert_data.shards.stream_layout import layout_of_phase
from bert_data.tokenizers.template import SpecialIds
from bert_data.training.steps import rows_by_phase

_TOKENS_AT_ONCE = 1 << 18


class PhaseReader(Decoder):
    """Reads and decodes the rows of one phase."""

    def __init__(self, phase: PhaseRows) -> None:
        self.phase = phase
        self.tokenizer = phase.stream.stores.tokenizer
        if phase.stream.split == "train":
            self.phase_number = phase.stream.phases.index(phase) + 1

    @cached_property
    def layout(self) -> Layout:
        return layout_of_phase(self.phase)

    @property
    def label_names(self) -> tuple[str, str] | None:
        return OBJECTIVES[self.phase.settings.instances.objective].label_names

    @property
    def special_ids(self) -> SpecialIds:
        return self.phase.stream.stores.tokenizer.special_ids

    def take(self, rows: Array) -> Batch:
        """Some rows, with just the layout's features, as int64 and float32."""
        batch = self.phase.take(rows)
        return {
            it.name: batch[it.name].astype(np.float32 if it.is_float else np.int64)
            for it in self.layout.features()
        }

    def blocks(self, rows: range | Array) -> Iterator[Batch]:
        return map(self.take, in_blocks(rows, self.layout.max_seq_length))


def in_blocks(rows: range | Array, length: int) -> Iterator[Array]:
    """Row numbers, as many at a time as are worth laying out at once at this length."""
    size = max(1, _TOKENS_AT_ONCE // length)
    return (np.asarray(rows[start : start + size]) for start in range(0, len(rows), size))


def readers_by_phase(
    stream: Stream, rows: range | Array
) -> list[tuple[PhaseReader, range | Array]]:
    """A reader of each phase that has some of the rows, with those in their order."""
    return [(PhaseReader(phase), own) for phase, own in rows_by_phase(stream, rows)]
