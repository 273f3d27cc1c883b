"""Masking by words: choosing whole words, or spans of them.

A long word often does not fit in what is left of an instance's budget. If all words competed for
it, the short ones would be predicted more often, and with them the languages that the vocabulary
covers well. So words are put in groups by their length, and each group gets its share of the
budget, the longest first.
"""

from typing import Any, NamedTuple

import numpy as np

from bert_data.arrays import Array
from bert_data.native.jit import implements, inline
from bert_data.native.keyed_random import start_stream, uniform
from bert_data.sampling.batch_kernels import Predictions, Unmasked, mask_instance
from bert_data.sampling.masking.token_kernels import (
    ChosenPositions,
    MaskRules,
    apply_choice,
    choose,
    is_chosen,
    is_text,
    number_to_predict,
    replacement_for,
)

# A span that would be cut short, or touch another, is tried in this many other places first.
SPAN_TRIES = 20

# The group of a word is how many of these lengths it reaches, in tokens.
GROUP_LENGTHS = (3, 6, 12)
SHORT, ANY_GROUP = 0, -1
# A word also counts as short if the budget has room for this many words of its length.
WORDS_IN_A_ROOMY_BUDGET = 16
# The start of a span is grouped by the mean length of this many words from there.
WORDS_IN_A_USUAL_SPAN = 4

_COMPARED_AT_ONCE = 128


class WordCandidates(NamedTuple):
    """The words of an instance or a sequence. [CLS] and [SEP] are listed too, with no weight."""

    is_start: Array  # for each token
    starts: Array  # each word's position in the instance, and then the end
    weights: Array  # 0 once the word is chosen or skipped, and after the last word
    groups: Array
    masses: Array  # for each group: its tokens, each counted by its word's weight
    sums: Array  # cumulative weights of one group, as of the last `_add_up`


class WordMasks(NamedTuple):
    rules: MaskRules
    stream: Array
    span_lengths: Array  # cumulative shares; empty for single words
    by_sequence: bool  # whether each packed sequence has a budget of its own
    words: WordCandidates
    choice: ChosenPositions


class Draw(NamedTuple):
    """The state for choosing words in one instance."""

    stream: Array
    tokens: Array
    rules: MaskRules
    span_lengths: Array  # cumulative shares; empty for single words
    words: WordCandidates
    choice: ChosenPositions


@inline
def _length(words: WordCandidates, word: int) -> int:
    return words.starts[word + 1] - words.starts[word]


@inline
def _list_starts(words: WordCandidates, first: int, end: int) -> tuple[int, int]:
    """List the positions that `is_start` marks. Returns their number, and the longest word."""
    count = longest = 0
    for at in range(first, end):
        words.starts[np.uint64(count)] = at
        count += words.is_start[np.uint64(at)]
    words.starts[count] = end
    for word in range(count):
        longest = max(longest, _length(words, word))
    return count, longest


@inline
def _list_words(draw: Draw, boundaries: Array, first: int, end: int, cap: int) -> tuple[int, int]:
    """List the words from `first` to `end`. Returns their number, and the length of the longest.

    A word that truncation has cut still counts. A word that is longer than the cap is split.
    """
    words, rules = draw.words, draw.rules
    tokens, following = draw.tokens[first:end], draw.tokens[first + 1 : end]
    known, is_start = boundaries[first + 1 :], words.is_start[first + 1 :]
    words.is_start[first] = 1
    for at in range(len(following)):
        is_inside = is_text(tokens[at], rules) & is_text(following[at], rules)
        is_start[at] = (known[at] != 0) | (not is_inside)
    count, longest = _list_starts(words, first, end)
    if longest <= cap:
        return count, longest
    for word in range(count):
        if _length(words, word) > cap:
            words.is_start[words.starts[word] : words.starts[word + 1] : (cap + 1) // 2] = 1
    return _list_starts(words, first, end)


@inline
def _weigh_words(draw: Draw, weights: Array, count: int) -> None:
    """Give each word the weight of its first token."""
    words = draw.words
    for word in range(count):
        start = np.uint64(words.starts[word])
        words.weights[word] = weights[start] * is_text(draw.tokens[start], draw.rules)
    words.weights[count] = 0


@inline
def _group_words(draw: Draw, count: int, longest: int, budget: int) -> None:
    """Put each word in a group by its length, and sum each group's mass."""
    words = draw.words
    words.groups[:count] = SHORT
    words.masses[:] = 0
    least = max(GROUP_LENGTHS[0], budget // WORDS_IN_A_ROOMY_BUDGET + 1)
    if longest < least:
        return
    reach = WORDS_IN_A_USUAL_SPAN if len(draw.span_lengths) else 1
    for word in range(count):
        counted = min(reach, count - word)
        tokens = words.starts[word + counted] - words.starts[word]
        if tokens >= least * counted:
            for length in GROUP_LENGTHS:
                words.groups[word] += tokens >= length * counted
        words.masses[words.groups[word]] += np.int64(words.weights[word]) * _length(words, word)


@inline
def _weight_in(words: WordCandidates, word: int, group: int) -> int:
    return words.weights[word] * ((words.groups[word] == group) | (group == ANY_GROUP))


@inline
def _add_up(words: WordCandidates, count: int, group: int) -> int:
    total = 0
    for word in range(count):
        total += _weight_in(words, word, group)
        words.sums[word] = total
    return total


@inline
def _count_up_to(sums: Array, length: int, mark: int) -> int:
    """The number of ascending `sums` that are at most `mark`, by a branch-free search."""
    first = 0
    while length > _COMPARED_AT_ONCE:
        half = length >> 1
        first += half * (sums[np.uint64(first + half - 1)] <= mark)
        length -= half
    some = sums[first : first + length]
    for at in range(len(some)):
        first += some[at] <= mark
    return first


@inline
def _draw_word(stream: Array, words: WordCandidates, count: int) -> int:
    """Draw a word in proportion to its weight. It redraws if that word is already taken."""
    while True:
        word = _count_up_to(words.sums, count, int(uniform(stream) * words.sums[count - 1]))
        if words.weights[word]:
            return word


@inline
def _extend(words: WordCandidates, first: int, wanted: int, budget: float) -> tuple[int, bool]:
    """The word at which a span stops, and whether an unavailable word is what stopped it."""
    end = first
    while end < first + wanted:
        if not words.weights[end]:
            return end, True
        if words.starts[end + 1] - words.starts[first] > budget:
            break
        end += 1
    return end, False


@inline
def _draw_length(stream: Array, lengths: Array) -> int:
    draw = uniform(stream)
    length = 1
    while length < len(lengths) and draw >= lengths[length - 1]:
        length += 1
    return length


@inline
def _place_span(draw: Draw, count: int, budget: float) -> tuple[int, int]:
    """The first word of a span, and the one after its last. They are equal if none fits."""
    words, is_span = draw.words, len(draw.span_lengths) > 0
    wanted = _draw_length(draw.stream, draw.span_lengths) if is_span else 1
    tries = SPAN_TRIES if is_span else 0
    while True:
        first = _draw_word(draw.stream, words, count)
        end, is_blocked = _extend(words, first, wanted, budget)
        before, after = max(0, words.starts[first] - 1), words.starts[end]
        touches = is_chosen(draw.choice, before) | is_chosen(draw.choice, after)
        if not tries or not (is_blocked or touches):
            return first, end
        tries -= 1


@inline
def _predict(draw: Draw, start: int, stop: int) -> None:
    """Choose some tokens. Each piece of a word draws its own outcome; a span shares one."""
    outcome: Any = uniform(draw.stream)
    for at in range(start, stop):
        if at > start and not len(draw.span_lengths):
            outcome = uniform(draw.stream)
        choose(draw.choice, at, replacement_for(draw.stream, outcome, draw.tokens[at], draw.rules))


@inline
def _choose_from_group(
    draw: Draw, count: int, group: int, share: float, budget: float, limit: int
) -> tuple[int, float]:
    """Choose about `share` of the `budget` from a group. Returns how many, and the budget left.

    A word that would pass the `limit` is skipped. One that would pass only the share ends the
    choice, and is taken just often enough that the share is met on average.
    """
    words = draw.words
    weight_left = _add_up(words, count, group)
    chosen = 0
    while chosen < share and weight_left:
        if 2 * weight_left < words.sums[count - 1]:  # Keeps the draws that miss under half.
            _add_up(words, count, group)
        first, end = _place_span(draw, count, share - chosen)
        if first == end and _length(words, first) <= limit - chosen:
            chance = (share - chosen) / _length(words, first)
            if uniform(draw.stream) >= chance:
                # Had it been taken, later groups might have got nothing. This evens that out.
                return chosen, min(budget - chosen, (budget - share) / (1 - chance))
            end += 1
        _predict(draw, words.starts[first], words.starts[end])
        chosen += words.starts[end] - words.starts[first]
        for word in range(first, max(end, first + 1)):
            weight_left -= _weight_in(words, word, group)
            words.weights[word] = 0
    return chosen, budget - chosen


@inline
def _choose_words(draw: Draw, count: int, due: int, limit: int, long_limit: int) -> int:
    """Choose about `due` tokens of the listed words. Returns how many it chose.

    Long words may pass the `limit` of short ones, or a short instance would never have them.
    """
    masses = draw.words.masses
    mass_left = masses.sum()
    chosen, budget = 0, float(due)
    # What the short words cannot take goes to any that are left.
    for group in range(len(GROUP_LENGTHS), ANY_GROUP - 1, -1):
        if budget > 0 and (group <= SHORT or masses[group]):
            share = budget * (masses[group] / mass_left) if group > SHORT else budget
            room = (limit if group == SHORT else long_limit) - chosen
            taken, budget = _choose_from_group(draw, count, group, share, budget, room)
            chosen += taken
            mass_left -= masses[max(group, SHORT)]
    return chosen


@inline
def _predict_a_shortest_word(draw: Draw, count: int) -> None:
    """Predict one of the shortest words, so that an instance never has zero predictions."""
    words = draw.words
    shortest = len(draw.tokens)
    for word in range(count):
        if words.weights[word]:
            shortest = min(shortest, _length(words, word))
    for word in range(count):
        words.weights[word] *= _length(words, word) == shortest
    if _add_up(words, count, ANY_GROUP):
        word = _draw_word(draw.stream, words, count)
        _predict(draw, words.starts[word], words.starts[word + 1])


@implements(mask_instance, WordMasks)
def _mask_words(masks: WordMasks, instance: Unmasked, out: Predictions) -> int:
    """Predict whole words, or spans of them.

    Sequences with budgets of their own are taken from the last, so that the first and longest
    makes up for the rounding of the others.
    """
    rules, stream, span_lengths, by_sequence, words, choice = masks
    tokens, for_rate, cap = instance.ids[: instance.length], instance.length_for_rate, len(out.ids)
    draw = Draw(stream, tokens, rules, span_lengths, words, choice)
    start_stream(stream, rules.purpose, instance.key)
    wanted = number_to_predict(for_rate, rules.masked_lm_prob, cap)
    rounding = uniform(stream) if by_sequence else 0.0
    end, chosen, text_seen = len(tokens), 0, 0
    while end:
        first = end - 1 if by_sequence else 0
        while first and tokens[first] != rules.cls_id:
            text_seen += is_text(tokens[first], rules)
            first -= 1
        due = min(wanted, int(wanted * text_seen / for_rate + rounding)) if first else wanted
        count, longest = _list_words(draw, instance.boundaries, first, end, cap)
        _weigh_words(draw, instance.weights, count)
        _group_words(draw, count, longest, due - chosen)
        chosen += _choose_words(draw, count, due - chosen, wanted - chosen, cap - chosen)
        end = first
    if len(tokens) and not chosen:
        count, _ = _list_words(draw, instance.boundaries, 0, len(tokens), cap)
        _weigh_words(draw, instance.weights, count)
        _predict_a_shortest_word(draw, count)
    return apply_choice(choice, tokens, out)
