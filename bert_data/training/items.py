"""The items that our PyTorch datasets give: a Hugging Face model's arguments, row by row."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from bert_data.arrays import Array
from bert_data.errors import UsageError
from bert_data.sampling.batch import Batch
from bert_data.shards.hugging_face import NEXT_SENTENCE_LABEL, SENTENCE_ORDER_LABEL, to_hugging_face
from bert_data.shards.layout import Layout

Item = dict[str, Any]

# `Trainer` drops the keys that a model does not name before it collates, but always keeps this one.
_GUARD_KEY = "label_ids"


def as_items(
    batch: Batch, layout: Layout, is_sop: bool, own_attention_mask: bool
) -> Sequence[Item]:
    """An item for each row of a batch."""
    columns = to_hugging_face(batch, layout)
    if is_sop:  # Under ALBERT's name too, as `Trainer` would drop BERT's.
        columns[SENTENCE_ORDER_LABEL] = columns[NEXT_SENTENCE_LABEL]
    return PackedItems(columns) if layout.is_packed and not own_attention_mask else _split(columns)


def checked_indices(indices: Sequence[int], length: int) -> Array:
    """Indices into a dataset of this length, with negative ones counted from its end."""
    numbers = np.asarray(indices, np.int64)
    if not -length <= numbers.min() <= numbers.max() < length:
        raise IndexError(f"there are only {length:,} instances")
    return numbers % length


def _split(columns: Batch, **others: Any) -> list[Item]:
    import torch

    tensors = [torch.from_numpy(array.astype(np.int64, "C")) for array in columns.values()]
    return [dict(zip(columns, row, strict=True), **others) for row in zip(*tensors, strict=True)]


def _refuse_collator(*_: Any) -> NoReturn:
    raise UsageError(
        "these rows are packed, and this collator would let their sequences attend to each other",
        "give bert_data.Collator(model.config) to a DataLoader as collate_fn, or to Trainer "
        "as data_collator. If you build the attention mask yourself, from sequence_ids, call "
        "to_torch(own_attention_mask=True)",
    )


class PackedItems(Sequence[Item]):
    """The items of a packed batch, which are split from its columns only if they are asked for.

    `Collator` takes the columns as they are. Splitting and stacking costs more than making them.
    """

    def __init__(self, columns: Batch) -> None:
        self._columns = columns

    @property
    def columns(self) -> Batch | None:
        """None once an item has been handed out, since that may have been changed."""
        return None if "_items" in vars(self) else self._columns

    def __len__(self) -> int:
        return len(self._columns["input_ids"])

    def __getitem__(self, index: Any) -> Any:
        return self._items[index]

    def __iter__(self) -> Iterator[Item]:
        return iter(self._items)

    # A tokenizer's `pad` takes whatever is not a list for a dict.
    keys = _refuse_collator

    @cached_property
    def _items(self) -> list[Item]:
        return _split(self._columns, **{_GUARD_KEY: _NeedsCollator()})


class _NeedsCollator(tuple[()]):
    """A value in each packed item, which raises an error when a collator tries to batch it.

    Stock collators batch every value of an item, and read a tuple as a sequence of numbers.
    `Collator` reads only the keys that it knows.
    """

    __len__ = __iter__ = __getitem__ = _refuse_collator

    def __reduce__(self) -> tuple[Any, ...]:
        return _NeedsCollator, ()

    def __repr__(self) -> str:
        return "<a packed row: batch it with bert_data.Collator>"
