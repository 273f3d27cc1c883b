"""Encoding texts as a padded batch, which is the input that a model takes."""

from collections.abc import Sequence

import numpy as np

from bert_data.arrays import Array
from bert_data.config.settings import BatchSettings
from bert_data.errors import BertDataError, UsageError
from bert_data.tokenizers.tokenizer import Tokenizer


def encode_batch(
    tokenizer: Tokenizer,
    texts: Sequence[str],
    pairs: Sequence[str] | None,
    settings: BatchSettings,
) -> dict[str, Array]:
    """The arrays `input_ids`, `attention_mask` and, if the model has them, `token_type_ids`."""
    firsts = tokenizer.encoder.encode_texts(texts).per_line()
    seconds = None if pairs is None else tokenizer.encoder.encode_texts(pairs).per_line()
    template = tokenizer.template()
    if pairs is not None and settings.add_special_tokens and not template.takes_pairs:
        raise UsageError(f"{tokenizer.name}: has no template for pairs", "give single texts")
    limit = settings.max_length or template.limit
    if settings.truncation or settings.padding == "max_length":
        limit = limit or tokenizer.model_max_length
        if not limit:
            raise UsageError(
                "the vocabulary states no length to pad or truncate to", "pass max_length"
            )
    start, between, end = template.parts if settings.add_special_tokens else ([], [], [])
    special_count = len(start + end) + (0 if seconds is None else len(between))
    if limit and limit < special_count:
        raise UsageError(f"max_length must be at least {special_count}, for the special tokens")

    parts = []
    for number, (a, b) in enumerate(zip(firsts, seconds or [[]] * len(firsts), strict=True)):
        if limit and (length := len(a) + len(b) + special_count) > limit:
            if not settings.truncation:
                raise BertDataError(
                    f"text {number} has {length} tokens, and the limit is {limit}",
                    "shorten it, or turn on truncation",
                )
            a, b = _truncate(a, b, limit - special_count)
        parts.append((start + a + end, []) if seconds is None else (start + a + between, b + end))

    a_lengths = np.array([len(a) for a, _ in parts], int)
    lengths = np.array([len(a) + len(b) for a, b in parts], int)
    width = limit if limit and settings.padding == "max_length" else lengths.max(initial=0)
    columns = np.arange(width)
    is_token = columns < lengths[:, None]
    pad_id = template.pad if settings.pad_id is None else settings.pad_id
    ids = np.full(is_token.shape, pad_id, np.int64)
    ids[is_token] = [id_ for a, b in parts for id_ in a + b]
    arrays = {"input_ids": ids, "attention_mask": is_token.astype(np.int64)}
    if template.has_types:
        arrays["token_type_ids"] = (is_token & (columns >= a_lengths[:, None])).astype(np.int64)
    return arrays


def _truncate(a: list[int], b: list[int], room: int) -> tuple[list[int], list[int]]:
    """Cut the end off the longer one first. It keeps the odd token; in a tie, B does."""
    shorter = min(len(a), len(b), room // 2)
    if len(a) > len(b):
        return a[: room - shorter], b[:shorter]
    return a[:shorter], b[: room - shorter]
