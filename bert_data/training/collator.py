"""`Collator`: batches dataset items, packed or not, into a Hugging Face model's arguments."""

import inspect
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from bert_data.arrays import Array
from bert_data.errors import UsageError, import_extra
from bert_data.sampling.batch import POSITION_IDS, Batch
from bert_data.shards.hugging_face import (
    LABELS,
    NEXT_SENTENCE_LABEL,
    NOT_PREDICTED,
    SENTENCE_ORDER_LABEL,
)
from bert_data.training.items import PackedItems

Item = Mapping[str, Any]

_MASK, _TYPES = "attention_mask", "token_type_ids"
_TOKEN_COLUMNS = ("input_ids", _MASK, POSITION_IDS, LABELS, _TYPES)
_PAIR_LABELS = (NEXT_SENTENCE_LABEL, SENTENCE_ORDER_LABEL)

# These count their positions from the padding id + 1.
_LIKE_ROBERTA = ("camembert", "data2vec-text", "mpnet", "roberta", "xlm-roberta", "xlm-roberta-xl")
# For these, a test shows that packing does not change a sequence's hidden states. Other models may
# misread our attention mask without an error.
TAKE_PACKED_ROWS = (
    *_LIKE_ROBERTA,
    "albert",
    "bert",
    "distilbert",
    "electra",
    "eurobert",
    "modernbert",
)


class Collator:
    """Turns a list of items into the arguments of the model that has this config.

    >>> model(**Collator(model.config)([dataset[0], dataset[1]]))  # doctest: +SKIP

    The items are those of `to_torch()`, of `datasets` on Parquet shards, or of `streaming` on MDS.
    A batch is cut to its longest row, and has only what the model takes. In packed rows, attention
    stays inside each sequence.
    """

    def __init__(self, config: Any) -> None:
        if not hasattr(config, "model_type"):
            raise UsageError(f"Collator takes a model's config, not a {type(config).__name__}")
        import_extra("torch", "torch")
        self._config = config

    def __call__(self, items: Sequence[Item]) -> dict[str, Any]:
        import torch

        columns = items.columns if isinstance(items, PackedItems) else None
        batch = self._cut(columns or self._stack(items))
        others = {}
        if POSITION_IDS in batch:
            others = self._separate_sequences(batch)
        else:
            self._check_unpacked(batch)
        has_pairs = not columns and _pair_label(items[0]) is not None
        if has_pairs and (name := pair_label_name(self._config)):
            batch[name] = np.array([int(_pair_label(item)) for item in items])
        arrays = {name: np.ascontiguousarray(array, np.int64) for name, array in batch.items()}
        return {name: torch.from_numpy(array) for name, array in arrays.items()} | others

    def _stack(self, items: Sequence[Item]) -> Batch:
        """The columns with a value for each token, padded to one width."""
        kinds = {
            (frozenset(item.keys() & _TOKEN_COLUMNS), _pair_label(item) is None) for item in items
        }
        if len(kinds) != 1:
            raise UsageError(
                "Collator needs one item or more, all with the same keys",
                "make all the shards with one recipe, packed or not",
            )
        paddings = {"input_ids": self._config.pad_token_id or 0, LABELS: NOT_PREDICTED}
        batch = {
            name: _pad([item[name] for item in items], paddings.get(name, 0))
            for name in _TOKEN_COLUMNS
            if name in items[0]
        }
        if _MASK not in batch:
            batch[_MASK] = _pad([np.ones_like(item["input_ids"]) for item in items], 0)
        return batch

    def _cut(self, columns: Batch) -> Batch:
        """The columns that the model takes, as wide as the longest row."""
        longest = columns[_MASK].sum(axis=1).max()
        unwanted = () if _takes_token_types(self._config) else (_TYPES,)
        names = (name for name in _TOKEN_COLUMNS if name in columns and name not in unwanted)
        return {name: columns[name][:, :longest] for name in names}

    def _check_unpacked(self, batch: Batch) -> None:
        """Refuse rows that are too long for the model, or packed but without `position_ids`."""
        check_has_positions(self._config, batch["input_ids"].shape[1])
        ids = batch["input_ids"]
        last = np.take_along_axis(ids, batch[_MASK].sum(axis=1, keepdims=True) - 1, axis=1)
        starts_again = (ids[:, :-1] == last) & (ids[:, 1:] == ids[:, :1])
        if LABELS in batch:  # Google's random tokens may be special ones.
            is_unmasked = batch[LABELS] == NOT_PREDICTED
            starts_again &= is_unmasked[:, :-1] & is_unmasked[:, 1:]
        if starts_again.any():
            raise UsageError(
                "these rows are packed, but have lost their position_ids",
                "Trainer drops what the model's forward does not name, so name it there, and "
                "pass it on",
            )

    def _separate_sequences(self, batch: Batch) -> dict[str, Any]:
        """Adapt a packed batch in place. Returns the arguments that keep its sequences apart."""
        check_takes_packed_rows(self._config)
        is_token = batch.pop(_MASK) != 0
        # We cannot use `sequence_ids`: `Trainer` removes it, since no model takes it.
        if _uses_flash_attention(self._config):
            batch.pop(_TYPES, None)
            batch.update({name: array[is_token][None] for name, array in batch.items()})
            arguments = _flash_attention_arguments(batch[POSITION_IDS][0])
        else:
            sequence_ids = np.cumsum(batch[POSITION_IDS] == 0, axis=1) * is_token
            arguments = {_MASK: self._attention_mask(sequence_ids)}
        check_has_positions(self._config, batch[POSITION_IDS].max() + 1)
        if first := _first_position(self._config):
            batch[POSITION_IDS] = batch[POSITION_IDS] + first
        return arguments

    def _attention_mask(self, sequence_ids: Array) -> Any:
        """A block-diagonal mask. Padding attends to itself, so that no softmax is empty.

        It is additive, because eager attention would add a boolean mask to the scores and hide
        nothing.
        """
        import torch

        dtype = _float_type(self._config)
        rows, length = sequence_ids.shape
        # NumPy allocates huge pages. With torch's small ones, page faults take most of the time.
        buffer = np.empty((rows, 1, length, length * dtype.itemsize), np.uint8)
        full = torch.from_numpy(buffer).view(dtype).fill_(torch.finfo(dtype).min)
        for row, ids in enumerate(sequence_ids):
            for start, stop in pairwise([*np.flatnonzero(np.diff(ids, prepend=-1)), length]):
                full[row, 0, start:stop, start:stop] = 0
        if (window := _sliding_window(self._config)) is None:
            return full
        is_near = torch.ones(length, length, dtype=torch.bool).triu(-window).tril(window)
        sliding = full.masked_fill(~is_near, torch.finfo(dtype).min)
        return {"full_attention": full, "sliding_attention": sliding}


def _pair_label(item: Item) -> Any:
    """A pair's label, under whichever name `Trainer` has left. None if the item has none."""
    return item.get(NEXT_SENTENCE_LABEL, item.get(SENTENCE_ORDER_LABEL))


def _pad(rows: Sequence[Any], padding: int) -> Array:
    padded = np.full((len(rows), max(map(len, rows))), padding, np.int64)
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)] = row.numpy() if hasattr(row, "numpy") else row
    return padded


def _flash_attention_arguments(position_ids: Array) -> dict[str, Any]:
    import torch

    bounds = np.flatnonzero(np.append(position_ids == 0, True)).astype(np.int32)
    cumulative, longest = torch.from_numpy(bounds), int((bounds[1:] - bounds[:-1]).max())
    return {
        "cu_seq_lens_q": cumulative,
        "cu_seq_lens_k": cumulative,
        "max_length_q": longest,
        "max_length_k": longest,
    }


def check_takes_packed_rows(config: Any) -> None:
    if config.model_type not in TAKE_PACKED_ROWS:
        raise UsageError(
            f"a {config.model_type!r} model is not known to keep packed sequences apart",
            f"make the rows without --pack, or use one of {', '.join(sorted(TAKE_PACKED_ROWS))}",
        )


def check_has_positions(config: Any, length: int) -> None:
    """Refuse a sequence that would run off the end of a table of position embeddings."""
    if config.model_type not in TAKE_PACKED_ROWS or getattr(config, "rope_parameters", None):
        return
    if length > (limit := count_positions(config) or length):
        raise UsageError(
            f"a sequence has {length:,} tokens, and the model has positions for {limit:,}",
            f"make the rows with --max-seq-length {limit}",
        )


def count_positions(config: Any) -> int | None:
    """The longest sequence that a config provides for, if it says."""
    positions = getattr(config, "max_position_embeddings", None)
    return positions and positions - _first_position(config)


def _first_position(config: Any) -> int:
    return config.pad_token_id + 1 if config.model_type in _LIKE_ROBERTA else 0


def _takes_token_types(config: Any) -> bool:
    """True if the model has more than one token type."""
    return (getattr(config, "type_vocab_size", None) or 0) > 1


def pair_label_name(config: Any) -> str | None:
    """The model's argument for a pair's label, or None if it has no head for pairs."""
    classes = import_extra("transformers", "transformers").MODEL_FOR_PRETRAINING_MAPPING
    if type(config) not in classes:
        return None
    arguments = inspect.signature(classes[type(config)].forward).parameters
    return next((name for name in _PAIR_LABELS if name in arguments), None)


def _float_type(config: Any) -> Any:
    import torch

    # Saving a model turns its config's type into a name.
    dtype = getattr(config, "dtype", None) or torch.get_default_dtype()
    return getattr(torch, dtype) if isinstance(dtype, str) else dtype


def _uses_flash_attention(config: Any) -> bool:
    return "flash" in (getattr(config, "_attn_implementation", None) or "")


def _sliding_window(config: Any) -> int | None:
    """How far the model's local attention layers see to each side, or None if it has none."""
    return config.local_attention // 2 if config.model_type == "modernbert" else None
