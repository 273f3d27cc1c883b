"""Kernels that make the random draws of Google's script, in its order, from one stream.

This is the only sequential step, so it just records the outcomes. Other threads build the records.
"""

from typing import Any, NamedTuple

from bert_data.arrays import Array
from bert_data.native.jit import implements, inline, kernel
from bert_data.native.mersenne import below, shuffle, uniform
from bert_data.sampling.batch_kernels import Predictions, Unmasked, mask_instance
from bert_data.sampling.masking.token_kernels import (
    ChosenPositions,
    apply_choice,
    choose,
    number_to_predict,
)
from bert_data.sampling.plan_kernels import draw_split, draw_target, set_span
from bert_data.sampling.rows import A, B

# Drawn masks are [instances, 2, cap]: positions, then the id shown at each, both padded with 0.
POSITIONS, SHOWN = 0, 1
UNCHANGED = -1


class ShuffledCorpus(NamedTuple):
    ids: Array
    sentences: Array
    documents: Array
    order: Array  # the documents, shuffled


class DrawingRules(NamedTuple):
    max_tokens: int
    short_seq_prob: float
    masked_lm_prob: float
    whole_words: bool
    starts_word: Array  # for each id
    mask_id: int
    replacements: Array


class DrawnMasks(NamedTuple):
    drawn: Array  # An instance's key is its place here.
    choice: ChosenPositions


@kernel
def shuffle_numbers(stream: Array, numbers: Array) -> None:
    """Fill `numbers` with 0, 1, 2... and shuffle them."""
    for index in range(len(numbers)):
        numbers[index] = index
    shuffle(stream, numbers)


@inline
def _gather(sentences: Array, first: int, end: int, target: int) -> int:
    """The end of the sentences from `first` on that reach `target` tokens. Takes at least one."""
    stop = first + 1
    while stop < end and sentences[stop] - sentences[first] < target:
        stop += 1
    return stop


@inline
def _draw_random_b(
    stream: Array, corpus: ShuffledCorpus, place: int, target: int
) -> tuple[int, int]:
    """Draw segment B from another document. After ten failed tries, it is from A's document."""
    other = place
    for _ in range(10):
        other = below(stream, len(corpus.order))
        if other != place:
            break
    first, end = corpus.documents[corpus.order[other]], corpus.documents[corpus.order[other] + 1]
    first += below(stream, end - first)
    return corpus.sentences[first], corpus.sentences[_gather(corpus.sentences, first, end, target)]


@inline
def _fill_row(stream: Array, row: Any, a: tuple[int, int], b: tuple[int, int], limit: int) -> None:
    """Trim the longer side, with one draw for each token."""
    a_start = a[0]
    a_length = a[1] - a[0]
    b_start = b[0]
    b_length = b[1] - b[0]
    while a_length + b_length > limit:
        from_front = uniform(stream) < 0.5
        from_a = a_length > b_length
        a_start += from_a & from_front
        a_length -= from_a
        b_start += from_front & (not from_a)
        b_length -= not from_a
    set_span(row, A, a_start, a_length)
    set_span(row, B, b_start, b_length)


@inline
def _list_groups(corpus: ShuffledCorpus, rules: DrawingRules, row: Any, groups: Array) -> int:
    """List the tokens that are masked together, as `first << 16 | size`, ignoring [SEP]."""
    count = 0
    for at in range(row.lengths[A] + row.lengths[B]):
        offset = row.starts[A] + at if at < row.lengths[A] else row.starts[B] + at - row.lengths[A]
        if rules.whole_words and count and not rules.starts_word[corpus.ids[offset]]:
            groups[count - 1] += 1
        else:
            groups[count] = at << 16 | 1
            count += 1
    return count


@inline
def _draw_masks(stream: Array, rules: DrawingRules, row: Any, groups: Array, masks: Array) -> None:
    shuffle(stream, groups)
    length = row.lengths[A] + row.lengths[B] + 3
    wanted = number_to_predict(length, rules.masked_lm_prob, masks.shape[1])
    count = 0
    for index in range(len(groups)):
        if count == wanted:
            break
        first, size = groups[index] >> 16, groups[index] & 0xFFFF
        if count + size > wanted:
            continue
        for at in range(first, first + size):
            masks[POSITIONS, count] = 1 + at + (at >= row.lengths[A])
            if uniform(stream) < 0.8:
                masks[SHOWN, count] = rules.mask_id
            elif uniform(stream) < 0.5:
                masks[SHOWN, count] = UNCHANGED
            else:
                masks[SHOWN, count] = rules.replacements[below(stream, len(rules.replacements))]
            count += 1


@kernel
def draw_pass(
    stream: Array,
    corpus: ShuffledCorpus,
    rules: DrawingRules,
    groups: Array,
    rows: Array,
    masks: Array,
    place: int,
    done: int,
    target: int,
) -> tuple[int, int, int, int]:
    """Draw instances until the pass ends or `rows` is full. `masks` must be zero.

    Goes on from the document at `place` in the order, of which `done` sentences are used. Returns
    the number of rows, and the place, done and target to go on from.
    """
    sentences = corpus.sentences
    count = 0
    while place < len(corpus.order) and count < len(rows):
        if done == 0:
            target = draw_target(stream, rules.max_tokens, rules.short_seq_prob)
        document = corpus.order[place]
        start, end = corpus.documents[document], corpus.documents[document + 1]
        stop = _gather(sentences, start + done, end, target)
        split = draw_split(stream, start + done, stop)
        a, b = (sentences[start + done], sentences[split]), (sentences[split], sentences[stop])

        row = rows[count]
        row.label = split == stop or uniform(stream) < 0.5
        if row.label:
            b = _draw_random_b(stream, corpus, place, target - (a[1] - a[0]))
            stop = split
        _fill_row(stream, row, a, b, rules.max_tokens)
        _draw_masks(
            stream, rules, row, groups[: _list_groups(corpus, rules, row, groups)], masks[count]
        )
        count += 1
        place, done = (place + 1, 0) if stop == end else (place, stop - start)
    return count, place, done, target


@implements(mask_instance, DrawnMasks)
def _apply_drawn_masks(masks: DrawnMasks, instance: Unmasked, out: Predictions) -> int:
    drawn = masks.drawn[instance.key]
    for slot in range(drawn.shape[1]):
        at, shown = drawn[POSITIONS, slot], drawn[SHOWN, slot]
        if at:
            choose(masks.choice, at, instance.ids[at] if shown == UNCHANGED else shown)
    return apply_choice(masks.choice, instance.ids, out)
