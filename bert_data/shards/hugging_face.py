"""Converts between a batch and the columns that Hugging Face's models take as arguments."""

from collections.abc import Collection, Mapping
from functools import cache

import numpy as np

from bert_data.arrays import Array
from bert_data.sampling.batch import POSITIONS, TRUE_IDS, WEIGHTS, Batch, predicted
from bert_data.shards.layout import FEATURES, FLOAT_NAMES, Layout

# One column stands for the three `masked_lm_*` features: the true id at each predicted position.
LABELS = "labels"
NOT_PREDICTED = -100  # PyTorch's cross entropy ignores this label.
# What BERT and ALBERT call a pair's label.
NEXT_SENTENCE_LABEL, SENTENCE_ORDER_LABEL = "next_sentence_label", "sentence_order_label"


@cache
def column_names(layout: Layout, one_for_each: str) -> Mapping[str, str]:
    """Maps column names to feature names, for the features with a value per token or instance."""
    return {
        feature.hugging_face_name: feature.name
        for feature in layout.features()
        if feature.hugging_face_name and feature.one_for_each == one_for_each
    }


def list_columns(layout: Layout) -> list[str]:
    """The columns that have a value for each token."""
    return [*column_names(layout, "token"), *([LABELS] if layout.max_predictions_per_seq else [])]


def layout_of_columns(names: Collection[str], length: int, cap: int, path: str) -> Layout:
    """The layout of a file with these columns. `cap` is its limit on predictions."""
    widths = {it.name: 1 for it in FEATURES if it.hugging_face_name in names}
    widths |= {"input_ids": length} | ({POSITIONS: cap} if LABELS in names else {})
    return Layout.of_features(widths, path)


def has_too_many_labels(columns: Batch, layout: Layout) -> Array:
    """For each row, whether it has more predictions than the layout has room for."""
    if LABELS not in columns:
        return np.zeros(len(columns["input_ids"]), bool)
    return (columns[LABELS] != NOT_PREDICTED).sum(axis=1) > layout.max_predictions_per_seq


def to_hugging_face(batch: Batch, layout: Layout) -> Batch:
    """The arguments of `BertForPreTraining` or, with no label, of `BertForMaskedLM`."""
    columns = {column: batch[name] for column, name in column_names(layout, "token").items()}
    if layout.max_predictions_per_seq:
        rows, positions, hidden = predicted(batch)
        columns[LABELS] = np.full(batch["input_ids"].shape, NOT_PREDICTED, hidden.dtype)
        columns[LABELS][rows, positions] = hidden
    singles = column_names(layout, "instance")
    return columns | {column: batch[name][:, 0] for column, name in singles.items()}


def from_hugging_face(columns: Batch, layout: Layout) -> Batch:
    """The inverse of `to_hugging_face`. No row may have more labels than the layout allows."""
    batch = {name: columns[column] for column, name in column_names(layout, "token").items()}
    if layout.max_predictions_per_seq:
        rows, positions = np.nonzero(columns[LABELS] != NOT_PREDICTED)
        slots = np.arange(len(rows)) - np.searchsorted(rows, rows)
        shape = len(columns[LABELS]), layout.max_predictions_per_seq
        values = {POSITIONS: positions, TRUE_IDS: columns[LABELS][rows, positions], WEIGHTS: 1}
        for name, each in values.items():
            batch[name] = np.zeros(shape, np.float32 if name in FLOAT_NAMES else np.int64)
            batch[name][rows, slots] = each
    singles = column_names(layout, "instance")
    return batch | {name: columns[column][:, None] for column, name in singles.items()}
