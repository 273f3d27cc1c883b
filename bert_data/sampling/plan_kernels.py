"""Kernels that decide which tokens make up each instance, one for each objective.

Each kernel starts at `cursor` and advances it, until it reaches `last_document` or `rows` is full.
It returns the number of rows that it planned.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bert_data.arrays import Array
from bert_data.native.draws import below, uniform
from bert_data.native.intrinsics import count_ones
from bert_data.native.jit import inline, kernel
from bert_data.native.keyed_random import key_of, next_bits, start_stream
from bert_data.sampling.rows import A, B
from bert_data.sampling.sentence_kernels import (
    TextArrays,
    draw_start,
    gather,
    is_long,
    last_word_start,
)

MAX_FLIPS = 4096
_FIRST, _STOP, _WEIGHT, _WEIGHT_BEFORE = range(4)  # the columns of a range table
# ELECTRA leaves this share of its instances in one segment, as classification tasks have them.
SINGLE_SEGMENT_SHARE = 0.1
# The entries of a cursor.
DOCUMENT, SENTENCE, TOKEN = range(3)


class Pass(NamedTuple):
    """One pass over the corpus."""

    max_tokens: int  # of text, that is, without [CLS] and [SEP]
    short_seq_prob: float
    targets: Any  # the purpose keys of the three kinds of draw
    pairs: Any
    order: Any
    first_index: int  # Added to a token offset, gives a number that no other pass uses.
    separator: int
    first_token: int  # of the group of documents that it goes over
    end_token: int
    others: Array  # where a random B is from, as `build_range_table` returns it
    bounds: Array  # room for the bounds of one instance's sentences


def build_range_table(ranges: Array) -> Array:
    """Index ascending rows of (first document, stop, weight of each document) for binary search."""
    weights = (ranges[:, _STOP] - ranges[:, _FIRST]) * ranges[:, _WEIGHT]
    return np.column_stack([ranges, np.cumsum(weights) - weights])


@inline
def draw_target(stream: Array, max_tokens: int, short_seq_prob: float) -> int:
    """A pair's target length. Most are full; a few are short, as in fine-tuning."""
    if uniform(stream) < short_seq_prob:
        return 2 + below(stream, max_tokens - 1)
    return max_tokens


@inline
def draw_split(stream: Array, first: int, stop: int) -> int:
    """Where A ends. A cut inside a sentence would make the true B too easy to tell."""
    return first + 1 + (below(stream, stop - first - 1) if stop - first > 1 else 0)


@inline
def _count_heads(stream: Array, flips: int) -> int:
    """The number of heads in that many coin flips. Above MAX_FLIPS, it is approximated."""
    flipped = min(flips, MAX_FLIPS)
    heads = 0
    for done in range(0, flipped, 64):
        heads += count_ones(next_bits(stream) >> np.uint64(max(0, done + 64 - flipped)))
    if flips == flipped:
        return heads
    return int(flips / 2 + (heads - flipped / 2) * math.sqrt(flips / flipped))


@inline
def set_span(row: Any, span: int, start: int, length: int) -> None:
    row.starts[span] = start
    row.lengths[span] = length


@inline
def _fill_row(
    stream: Array, row: Any, a: tuple[int, int], b: tuple[int, int], max_tokens: int
) -> None:
    """Trim the longer side until both fit, each token from a random end so as not to bias."""
    a_length, b_length = a[1] - a[0], b[1] - b[0]
    a_kept = min(a_length, max(max_tokens - b_length, (max_tokens + 1) // 2))
    b_kept = min(b_length, max_tokens - a_kept)
    set_span(row, A, a[0] + _count_heads(stream, a_length - a_kept), a_kept)
    set_span(row, B, b[0] + _count_heads(stream, b_length - b_kept), b_kept)


@inline
def _place_of(text: TextArrays, cursor: Array) -> int:
    """A unique number for the cursor's position, which seeds the instance that starts there."""
    is_line_start = cursor[TOKEN] == text.sentences[cursor[SENTENCE]]
    return cursor[SENTENCE] if is_line_start else -cursor[TOKEN]


@inline
def _start_pair(stream: Array, text: TextArrays, current_pass: Pass, cursor: Array) -> int:
    """Draw the document's target length, and set the stream for the pair's other draws."""
    start_stream(stream, current_pass.targets, cursor[DOCUMENT])
    target = draw_target(stream, current_pass.max_tokens, current_pass.short_seq_prob)
    start_stream(stream, current_pass.pairs, _place_of(text, cursor))
    return target


@inline
def _gather_from_cursor(
    text: TextArrays, current_pass: Pass, cursor: Array, target: int, least: int
) -> int:
    """Gather sentences from the cursor into the pass's `bounds`, and return their number."""
    bounds, limit = current_pass.bounds, current_pass.max_tokens
    bounds[0] = cursor[TOKEN]
    return gather(text, cursor[DOCUMENT], cursor[SENTENCE], bounds, target, least, limit, limit)


@inline
def _move_to(cursor: Array, text: TextArrays, token: int) -> None:
    line, end = cursor[SENTENCE], text.documents[cursor[DOCUMENT] + 1]
    while line < end and text.sentences[line + 1] <= token:
        line += 1
    cursor[DOCUMENT] += line == end
    cursor[SENTENCE] = line
    cursor[TOKEN] = token


@inline
def _find_range(table: Array, column: int, value: int) -> int:
    """Find the last row whose `column` is at most `value`, or else row 0."""
    low, high = 0, len(table)
    while high - low > 1:
        middle = (low + high) // 2
        if table[middle, column] <= value:
            low = middle
        else:
            high = middle
    return low


@inline
def _sum_weights_before(table: Array, row: int, document: int) -> int:
    return table[row, _WEIGHT_BEFORE] + (document - table[row, _FIRST]) * table[row, _WEIGHT]


@inline
def _draw_other(stream: Array, table: Array, document: int) -> int:
    """Draw a document other than `document` from a range table, in proportion to its weight."""
    row, last_row = _find_range(table, _FIRST, document), len(table) - 1
    own_weight = table[row, _WEIGHT] * (table[row, _FIRST] <= document < table[row, _STOP])
    drawn = below(stream, _sum_weights_before(table, last_row, table[last_row, _STOP]) - own_weight)
    if drawn >= _sum_weights_before(table, row, document):
        drawn += own_weight
    row = _find_range(table, _WEIGHT_BEFORE, drawn)
    return table[row, _FIRST] + (drawn - table[row, _WEIGHT_BEFORE]) // table[row, _WEIGHT]


@inline
def _draw_random_next(
    stream: Array, text: TextArrays, current_pass: Pass, document: int, target: int, room: int
) -> tuple[int, int]:
    """Sentences from a random place in another document."""
    documents, bounds, limit = text.documents, current_pass.bounds, current_pass.max_tokens
    other = _draw_other(stream, current_pass.others, document)
    line = documents[other] + below(stream, documents[other + 1] - documents[other])
    bounds[0] = text.sentences[line]
    if is_long(text, other, line, limit):
        bounds[0] = draw_start(stream, text, line, limit)
    return bounds[0], bounds[gather(text, other, line, bounds, target, 1, room, limit)]


@kernel
def plan_next_sentence(
    text: TextArrays,
    current_pass: Pass,
    stream: Array,
    cursor: Array,
    last_document: int,
    rows: Array,
) -> int:
    """Plan BERT's pairs: B follows A, or half of the time is from another document."""
    bounds = current_pass.bounds
    count = 0
    while cursor[DOCUMENT] < last_document and count < len(rows):
        target = _start_pair(stream, text, current_pass, cursor)
        gathered = _gather_from_cursor(text, current_pass, cursor, target, 1)
        split, stop = bounds[draw_split(stream, 0, gathered)], bounds[gathered]
        a, b = (bounds[0], split), (split, stop)

        is_random = split == stop or uniform(stream) < 0.5
        if is_random:
            wanted, room = target - (split - a[0]), current_pass.max_tokens - (split - a[0])
            b = _draw_random_next(stream, text, current_pass, cursor[DOCUMENT], wanted, room)
            stop = split  # The unused sentences start the next pair.

        row = rows[count]
        _fill_row(stream, row, a, b, current_pass.max_tokens)
        row.key = key_of(current_pass.order, current_pass.first_index + a[0])
        row.label = is_random
        count += 1
        _move_to(cursor, text, stop)
    return count


@kernel
def plan_sentence_order(
    text: TextArrays,
    current_pass: Pass,
    stream: Array,
    cursor: Array,
    last_document: int,
    rows: Array,
) -> int:
    """Plan ALBERT's pairs: two consecutive segments, swapped half of the time."""
    bounds = current_pass.bounds
    count = 0
    while cursor[DOCUMENT] < last_document and count < len(rows):
        target = _start_pair(stream, text, current_pass, cursor)
        # A pair needs two sentences: take a second, and leave no last one alone.
        gathered = _gather_from_cursor(text, current_pass, cursor, target, 2)
        last_line = text.documents[cursor[DOCUMENT] + 1] - 1
        if bounds[gathered] == text.sentences[last_line] and not is_long(
            text, cursor[DOCUMENT], last_line, current_pass.max_tokens
        ):
            gathered += 1
            bounds[gathered] = text.sentences[last_line + 1]
        first, last = bounds[0], bounds[gathered]
        if last - first > 1:
            if gathered > 1:
                cut = bounds[draw_split(stream, 0, gathered)]
            else:  # One sentence is all there is.
                cut = draw_split(stream, first, last)
            is_swapped = uniform(stream) < 0.5
            a, b = ((cut, last), (first, cut)) if is_swapped else ((first, cut), (cut, last))
            row = rows[count]
            _fill_row(stream, row, a, b, current_pass.max_tokens)
            row.key = key_of(current_pass.order, current_pass.first_index + first)
            row.label = is_swapped
            count += 1
        _move_to(cursor, text, last)
    return count


@inline
def _draw_middle(stream: Array, bounds: Array, gathered: int, half: int) -> int:
    """Where A ends: before or after the sentence that takes it to `half` tokens, at random."""
    middle = 1
    while middle < gathered and bounds[middle] - bounds[0] < half:
        middle += 1
    has_reached_half = bounds[middle] - bounds[0] >= half
    return bounds[middle - (has_reached_half and middle > 1 and uniform(stream) < 0.5)]


@kernel
def plan_consecutive_segments(
    text: TextArrays,
    current_pass: Pass,
    stream: Array,
    cursor: Array,
    last_document: int,
    rows: Array,
) -> int:
    """Plan ELECTRA's instances: consecutive sentences, split near the middle, cut at the end."""
    bounds, limit = current_pass.bounds, current_pass.max_tokens
    count = 0
    while cursor[DOCUMENT] < last_document and count < len(rows):
        start_stream(stream, current_pass.pairs, _place_of(text, cursor))
        target = draw_target(stream, limit, current_pass.short_seq_prob)
        gathered = _gather_from_cursor(text, current_pass, cursor, target, 1)
        first, middle, stop = bounds[0], bounds[gathered], bounds[gathered]
        if uniform(stream) >= SINGLE_SEGMENT_SHARE:
            middle = _draw_middle(stream, bounds, gathered, target // 2)
        a_length = min(middle - first, limit)
        b_length = min(stop - middle, limit - a_length)

        row = rows[count]
        set_span(row, A, first, a_length)
        set_span(row, B, middle, b_length)
        row.key = key_of(current_pass.order, current_pass.first_index + first)
        row.label = 0
        count += 1
        _move_to(cursor, text, stop)
    return count


@inline
def _fill_single(row: Any, current_pass: Pass, start: int, stop: int) -> None:
    row.key = key_of(current_pass.order, current_pass.first_index + start)
    row.label = 0
    set_span(row, A, start, stop - start)
    set_span(row, B, start, 0)


@kernel
def plan_full_sentences(
    text: TextArrays,
    current_pass: Pass,
    stream: Array,
    cursor: Array,
    last_document: int,
    rows: Array,
) -> int:
    """Plan single segments of as many sentences as fit. A longer one goes on in the next."""
    sentences, documents = text.sentences, text.documents
    count = 0
    while cursor[DOCUMENT] < last_document and count < len(rows):
        start = cursor[TOKEN]
        after = cursor[SENTENCE]
        end = documents[cursor[DOCUMENT] + 1]
        while after < end and sentences[after + 1] - start <= current_pass.max_tokens:
            after += 1
        stop = sentences[after] if after > cursor[SENTENCE] else start + current_pass.max_tokens
        _fill_single(rows[count], current_pass, start, stop)
        count += 1
        _move_to(cursor, text, stop)
    return count


@kernel
def plan_across_documents(
    text: TextArrays,
    current_pass: Pass,
    stream: Array,
    cursor: Array,
    last_document: int,
    rows: Array,
) -> int:
    """Plan fixed-length slices of a group's tokens, in which a separator ends each document."""
    sentences, documents = text.sentences, text.documents
    limit, end = current_pass.max_tokens, current_pass.end_token
    count = 0
    while cursor[DOCUMENT] < last_document and count < len(rows):
        start = cursor[TOKEN] + (current_pass.first_token - cursor[TOKEN]) % limit
        if start >= sentences[documents[last_document]]:
            cursor[DOCUMENT] = last_document
            break
        stop = cursor[TOKEN] = min(start + limit, end)
        # Next to [CLS] or to the closing [SEP], a separator would only mark an empty segment.
        start += text.ids[start] == current_pass.separator
        stop -= text.ids[stop - 1] == current_pass.separator
        if start < stop:
            _fill_single(rows[count], current_pass, start, stop)
            count += 1
        if cursor[TOKEN] == end:
            cursor[DOCUMENT] = last_document
    return count


@kernel
def plan_whole_documents(
    text: TextArrays,
    current_pass: Pass,
    stream: Array,
    cursor: Array,
    last_document: int,
    rows: Array,
) -> int:
    """Plan the sequences to pack. Only a document that is longer than an instance is cut."""
    count = 0
    while cursor[DOCUMENT] < last_document and count < len(rows):
        start = cursor[TOKEN]
        stop = end = text.sentences[text.documents[cursor[DOCUMENT] + 1]]
        if end - start > current_pass.max_tokens:
            stop = last_word_start(text, start, start + current_pass.max_tokens)
        _fill_single(rows[count], current_pass, start, stop)
        count += 1
        cursor[TOKEN] = stop
        cursor[DOCUMENT] += stop == end
    return count
