"""Kernels that build instances from planned rows: laying out, finding words and masking.

An instance is built in one small buffer, which stays in the CPU's nearest cache for all the steps.
From there it is copied to a batch, or serialized by a shard format's own kernel.
"""

from typing import Any, NamedTuple

import numpy as np

from bert_data.arrays import Array
from bert_data.native.intrinsics import prefetch
from bert_data.native.jit import implements, inline, kernel
from bert_data.tokenizers.word_kernels import WordTables, mark_words

SPECIAL_TOKENS_IN_A_SEQUENCE = 2
# The entries of `Builder.progress`.
ROWS_USED, INSTANCES, PREDICTIONS = range(3)

_ROWS_AHEAD = 4
_MOST_PREFETCHED = 128  # tokens of a span; the CPU fetches the rest of a longer one by itself
_CACHE_LINE_BYTES = 64


class TemplateArrays(NamedTuple):
    start: Array
    between: Array
    end: Array
    pad: int
    has_types: bool


class Source(NamedTuple):
    """What spans point into. The last two are empty if they are not needed."""

    ids: Array
    word_starts: Array  # a bit for each token
    mask_weights: Array


class TokenFeatures(NamedTuple):
    """What an instance has for each token. An array that it lacks is empty."""

    input_ids: Array
    input_mask: Array
    segment_ids: Array
    token_boundary: Array
    position_ids: Array  # These two are for packed instances.
    sequence_ids: Array
    mask_weights: Array


class Predictions(NamedTuple):
    """The `masked_lm_*` features, of one instance or of a batch."""

    positions: Array
    ids: Array
    weights: Array


class Unmasked(NamedTuple):
    """An instance, as masking sees it. The arrays go on into the padding."""

    ids: Array
    boundaries: Array
    weights: Array  # meaningless on special tokens and padding
    length: int
    length_for_rate: int
    key: Any


class Skipped(NamedTuple):
    """Stands for a step that a recipe lacks."""


class Builder(NamedTuple):
    """Some planned rows, the steps that make instances of them, and the instance being built."""

    rows: Array
    source: Source
    template: TemplateArrays
    words: Any  # for `find_words`
    masks: Any  # for `mask_instance`
    tokens: TokenFeatures
    predictions: Predictions
    label: Array
    progress: Array


def find_words(words: Any, ids: Array, boundaries: Array) -> None:
    """Add the word starts that the stored ones lack."""
    raise NotImplementedError("only kernels can call this")


def mask_instance(masks: Any, instance: Unmasked, out: Predictions) -> int:
    """Replace some of the ids, list them by position, and return their number.

    Each kind of masking implements this for its own NamedTuple. `out` is zero to begin with.
    """
    raise NotImplementedError("only kernels can call this")


implements(find_words, WordTables)(mark_words)


@implements(find_words, Skipped)
def _find_no_words(words: Skipped, ids: Array, boundaries: Array) -> None:
    pass


@implements(mask_instance, Skipped)
def _mask_nothing(masks: Skipped, instance: Unmasked, out: Predictions) -> int:
    return 0


@inline
def append_values(target: Array, at: int, values: Array) -> int:
    room = target[at:]
    for index in range(len(values)):
        room[index] = values[index]
    return at + len(values)


@inline
def _fill(values: Array, value: int) -> None:
    for index in range(len(values)):
        values[index] = value


@inline
def _length_of(row: Any, template: TemplateArrays) -> int:
    """A row's spans and special tokens, added up."""
    total = len(template.start) + row.lengths[0] + len(template.end)
    for span in range(1, len(row.lengths)):
        total += row.lengths[span] + len(template.between) * (row.lengths[span] > 0)
    return int(total)


@inline
def prefetch_span(array: Array, start: int, length: int) -> None:
    """Prefetch a span. Shuffled spans lie all over the store, so each would miss the cache."""
    step = _CACHE_LINE_BYTES // array.itemsize
    for at in range(start, start + min(length, _MOST_PREFETCHED) + step - 1, step):
        prefetch(array, at)


@inline
def _prefetch_row(source: Source, row: Any) -> None:
    for span in range(len(row.starts)):
        prefetch_span(source.ids, row.starts[span], row.lengths[span])
        if len(source.word_starts):
            prefetch(source.word_starts, row.starts[span] >> 3)
        if len(source.mask_weights):
            prefetch_span(source.mask_weights, row.starts[span], row.lengths[span])


@inline
def copy_word_starts(bits: Array, start: int, flags: Array) -> None:
    for index in range(len(flags)):
        token = np.uint64(start + index)
        flags[index] = bits[token >> np.uint64(3)] >> (token & np.uint64(7)) & np.uint64(1)


@inline
def _lay_out_row(
    source: Source, row: Any, template: TemplateArrays, out: TokenFeatures, at: int
) -> tuple[int, int]:
    """Write a row's spans into the template. Returns its end, and where its second span starts."""
    second_span = len(out.input_ids)
    at = append_values(out.input_ids, at, template.start)
    for span in range(len(row.starts)):
        start, stop = row.starts[span], row.starts[span] + row.lengths[span]
        if span and start < stop:
            at = append_values(out.input_ids, at, template.between)
            second_span = min(second_span, at)
        if len(source.word_starts):
            copy_word_starts(source.word_starts, start, out.token_boundary[at : at + stop - start])
        if len(source.mask_weights):
            append_values(out.mask_weights, at, source.mask_weights[start:stop])
        at = append_values(out.input_ids, at, source.ids[start:stop])
    return append_values(out.input_ids, at, template.end), second_span


@inline
def _number_sequence(out: TokenFeatures, start: int, stop: int, number: int) -> None:
    positions = out.position_ids[start:stop]
    for position in range(len(positions)):
        positions[position] = position
    _fill(out.sequence_ids[start:stop], number)


@inline
def _pad(out: TokenFeatures, template: TemplateArrays, second_span: int, length: int) -> None:
    """Pad an instance of this length, and mark its tokens and its second segment."""
    _fill(out.input_ids[length:], template.pad)
    _fill(out.token_boundary[length:], 0)
    _fill(out.position_ids[length:], 0)
    _fill(out.sequence_ids[length:], 0)
    # Over the whole row and in 32 bits, this is SIMD code with no scalar tail.
    first, end = np.int32(second_span if template.has_types else length), np.int32(length)
    for at in range(len(out.input_mask)):
        out.input_mask[at] = np.int32(at) < end
        out.segment_ids[at] = (first <= np.int32(at)) & (np.int32(at) < end)


@inline
def _lay_out(
    source: Source, rows: Array, template: TemplateArrays, out: TokenFeatures
) -> tuple[int, int]:
    """Write the first row, and in a packed instance all that have its key.

    Returns the instance's length, and the number of those rows.
    """
    is_packed = len(out.sequence_ids) > 0
    _fill(out.token_boundary, 1)  # Each special token is a word.
    length = used = second_span = 0
    while not used or (is_packed and used < len(rows) and rows[used].key == rows[0].key):
        _prefetch_row(source, rows[min(used + _ROWS_AHEAD, len(rows) - 1)])
        if length + _length_of(rows[used], template) > len(out.input_ids):
            raise ValueError("a planned instance is longer than its frame")
        start = length
        length, second_span = _lay_out_row(source, rows[used], template, out, start)
        used += 1
        if is_packed:
            _number_sequence(out, start, length, used)
    _pad(out, template, second_span, length)
    return length, used


@inline
def build_instance(builder: Builder) -> None:
    """Build the next instance. There must be a row left."""
    tokens, out, progress = builder.tokens, builder.predictions, builder.progress
    rows = builder.rows[progress[ROWS_USED] :]
    length, used = _lay_out(builder.source, rows, builder.template, tokens)
    builder.label[0] = rows[0].label
    find_words(builder.words, tokens.input_ids[:length], tokens.token_boundary[:length])

    uncounted = SPECIAL_TOKENS_IN_A_SEQUENCE * used if len(tokens.sequence_ids) else 0
    ids, boundaries, weights = tokens.input_ids, tokens.token_boundary, tokens.mask_weights
    instance = Unmasked(ids, boundaries, weights, length, max(1, length - uncounted), rows[0].key)
    _fill(out.positions, 0)
    _fill(out.ids, 0)
    _fill(out.weights, 0)
    progress[PREDICTIONS] += mask_instance(builder.masks, instance, out)
    progress[ROWS_USED] += used
    progress[INSTANCES] += 1


@kernel
def fill_batch(builder: Builder, values: Array, bounds: Array, size: int, out: Array) -> int:
    """Build up to `size` instances, and return their number.

    `values` is the builder's buffer, whose features lie between `bounds`. `out` has the same
    features in the same order, each with room for `size` instances.
    """
    count = 0
    while count < size and builder.progress[ROWS_USED] < len(builder.rows):
        build_instance(builder)
        for feature in range(len(bounds) - 1):
            start, stop = bounds[feature], bounds[feature + 1]
            append_values(out, size * start + count * (stop - start), values[start:stop])
        count += 1
    return count


@kernel
def measure_rows(rows: Array, template: TemplateArrays, lengths: Array) -> None:
    for index in range(len(rows)):
        lengths[index] = _length_of(rows[index], template)
