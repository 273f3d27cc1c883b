"""The PyTorch dataset that `to_torch` returns for a stream."""

from collections.abc import Sequence

import numpy as np
import torch

from bert_data.arrays import Array
from bert_data.errors import UsageError
from bert_data.sampling.stream.rows import PhaseRows, Stream
from bert_data.shards.stream_layout import layout_of_phase
from bert_data.training.items import Item, as_items, checked_indices


class StreamDataset(torch.utils.data.Dataset):  # type: ignore[misc]
    """A map-style dataset of some rows of a stream. It can be forked and pickled.

    Its items are a Hugging Face model's arguments. They are the same on every read.
    """

    def __init__(self, stream: Stream, rows: range | Array, own_attention_mask: bool) -> None:
        self.stream = stream
        self.rows = rows
        self.own_attention_mask = own_attention_mask
        first = stream.phases[0].settings
        self._objective = first.instances.objective
        self._order_matters = len(stream.phases) > 1 or first.rates[0] != first.rates[1]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Item:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> Sequence[Item]:
        """The items of a whole batch, which is how a DataLoader asks for them."""
        numbers, own = checked_indices(indices, len(self)), self.rows
        if self._order_matters:
            self._check_ascends(numbers)
        rows = own.start + own.step * numbers if isinstance(own, range) else own[numbers]
        phase = self.stream.phase_of(int(rows.min()))
        if rows.max() < phase.rows.stop:
            return self._items(phase, rows)
        found: dict[int, Item] = {}
        for phase, places in self.stream.by_phase(rows):
            found.update(zip(places.tolist(), self._items(phase, rows[places]), strict=True))
        return [found[place] for place in range(len(rows))]

    def _items(self, phase: PhaseRows, rows: Array) -> Sequence[Item]:
        return as_items(
            phase.take(rows),
            layout_of_phase(phase),
            self._objective == "sop",
            self.own_attention_mask,
        )

    def _check_ascends(self, numbers: Array) -> None:
        # Samplers for several ranks fill the last batch from the start, which is no shuffle.
        wraps = (numbers[:-1] == len(self) - 1) & (numbers[1:] == 0)
        if np.any((numbers[1:] <= numbers[:-1]) & ~wraps):
            raise UsageError(
                f"{self.stream.name}: a batch asks for its rows out of order, which would undo its "
                "phases or its falling masking rate",
                "the rows are shuffled already, so use bert_data.Trainer, or a DataLoader with "
                "shuffle=False",
            )
