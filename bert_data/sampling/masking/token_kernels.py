"""Kernels for masking single tokens, and the helpers that word masking shares."""

from typing import Any, NamedTuple

import numpy as np

from bert_data.arrays import Array
from bert_data.native.intrinsics import bytes_between, lowest_one, select
from bert_data.native.jit import implements, inline, kernel
from bert_data.native.keyed_random import below, start_stream, two_below
from bert_data.sampling.batch_kernels import Predictions, Unmasked, mask_instance

# The states of a position. Only those that are exactly _CHOSEN are predicted.
_FREE, _CHOSEN, _NOT_TEXT = range(3)
STATES_AT_ONCE = 64
# What a predicted position shows is drawn from this many equally likely outcomes.
OUTCOMES = 1 << 24


class MaskRules(NamedTuple):
    masked_lm_prob: float
    mask_share: float
    random_share: float
    mask_id: int
    cls_id: int
    sep_id: int
    replacements: Array  # the ids that a random token is drawn from
    purpose: Any  # the key of the random stream, from `purpose_key`


class ChosenPositions(NamedTuple):
    """The positions of one instance that will be predicted, and the token each will show."""

    bits: Array  # int64, a bit for each position
    replacements: Array


class TokenMasks(NamedTuple):
    rules: MaskRules
    stream: Array
    states: Array  # uint8, for each position; zeros pad it to a multiple of STATES_AT_ONCE


class WeightedTokenMasks(NamedTuple):
    rules: MaskRules
    stream: Array
    states: Array
    sums: Array  # int64: the cumulative weights of the free positions, as of the last adding up
    marks: Array  # int64, for each draw of a round: its place in the total weight
    drawn: Array  # and the position that it falls on


@inline
def number_to_predict(length: int, masked_lm_prob: float, cap: int) -> int:
    """How many tokens to predict. Halves round to even, as in Google's script."""
    return min(cap, max(1, int(np.rint(length * masked_lm_prob))))


@inline
def is_text(token: int, rules: MaskRules) -> bool:
    return (token != rules.cls_id) & (token != rules.sep_id)


@inline
def is_chosen(choice: ChosenPositions, at: int) -> int:
    return choice.bits[at >> 6] >> (at & 63) & 1


@inline
def choose(choice: ChosenPositions, at: int, replacement: int) -> None:
    choice.bits[at >> 6] |= 1 << (at & 63)
    choice.replacements[at] = replacement


@inline
def replacement_for(stream: Array, draw: float, token: int, rules: MaskRules) -> int:
    """The id to show at a predicted position. It is not always [MASK], as fine-tuning has none."""
    if draw < rules.mask_share:
        return rules.mask_id
    if draw < rules.mask_share + rules.random_share:
        return rules.replacements[below(stream, len(rules.replacements))]
    return token


@inline
def _predict(tokens: Array, at: int, shown: int, out: Predictions, slot: int) -> None:
    out.positions[slot], out.ids[slot], out.weights[slot] = at, tokens[np.uint64(at)], 1.0
    tokens[np.uint64(at)] = shown


@inline
def apply_choice(choice: ChosenPositions, tokens: Array, out: Predictions) -> int:
    """Replace the chosen tokens, list them by position and clear the choice. Gives their count."""
    count = 0
    for word in range(len(choice.bits)):
        bits, choice.bits[word] = choice.bits[word], 0
        while bits:
            at = 64 * word + lowest_one(bits)
            bits ^= 1 << (at & 63)
            _predict(tokens, at, choice.replacements[at], out, count)
            count += 1
    return count


@inline
def _free_the_text(states: Array, instance: Unmasked, rules: MaskRules) -> int:
    """Set each position's state, and return the number that are free."""
    # Over the whole row and in 32 bits, this is SIMD code with no scalar tail.
    ids, length, count = instance.ids, np.int32(instance.length), np.int32(0)
    cls_id, sep_id = np.int32(rules.cls_id), np.int32(rules.sep_id)  # as in `is_text`
    for at in range(len(ids)):
        is_free = (ids[at] != cls_id) & (ids[at] != sep_id) & (np.int32(at) < length)
        states[at] = _FREE if is_free else _NOT_TEXT
        count = np.int32(count + is_free)
    return int(count)


@inline
def _predict_chosen(
    states: Array, tokens: Array, rules: MaskRules, stream: Array, out: Predictions
) -> int:
    """Replace the chosen tokens and list them by position. Returns their number."""
    count = 0
    for first in range(0, len(states), STATES_AT_ONCE):
        bits = bytes_between(states, first, _CHOSEN, _CHOSEN)
        while bits:
            out.positions[np.uint64(count)] = first + lowest_one(bits)
            bits &= bits - 1
            count += 1
    masked = int(rules.mask_share * OUTCOMES)
    changed = int((rules.mask_share + rules.random_share) * OUTCOMES)
    for slot in range(count):
        at = out.positions[slot]
        outcome, other = two_below(stream, OUTCOMES, len(rules.replacements))
        is_random = (masked <= outcome) & (outcome < changed)
        random_id = rules.replacements[np.uint64(select(is_random, other, 0))]  # 0 is cached.
        shown = select(is_random, random_id, tokens[np.uint64(at)])
        _predict(tokens, at, select(outcome < masked, rules.mask_id, shown), out, slot)
    return count


@inline
def _take(states: Array, at: int) -> bool:
    """Choose a position if it is free, and say whether it was."""
    state = states[np.uint64(at)]
    states[np.uint64(at)] = state | _CHOSEN
    return bool(state == _FREE)


@implements(mask_instance, TokenMasks)
def _mask_tokens(masks: TokenMasks, instance: Unmasked, out: Predictions) -> int:
    """It redraws a position that is taken, which is cheaper than listing the free ones."""
    rules, stream, states = masks
    start_stream(stream, rules.purpose, instance.key)
    wanted = number_to_predict(instance.length_for_rate, rules.masked_lm_prob, len(out.ids))
    wanted = min(wanted, _free_the_text(states, instance, rules))
    while wanted:
        first, second = two_below(stream, instance.length, instance.length)
        wanted -= _take(states, first)
        wanted -= _take(states, select(wanted > 0, second, first))  # Again, `first` does nothing.
    return _predict_chosen(states, instance.ids, rules, stream, out)


@inline
def _add_up_free(states: Array, weights: Array, sums: Array) -> int:
    for at in range(len(sums)):  # Apart from the adding, this is SIMD code.
        sums[at] = weights[at] * (states[at] == _FREE)
    total = 0
    for at in range(len(sums)):
        total += sums[at]
        sums[at] = total
    return total


@inline
def _find_marks(sums: Array, marks: Array, found: Array) -> None:
    """For each mark, the first of the ascending `sums` that is above it.

    The binary searches take each step together, so that none waits for its own last step.
    """
    for index in range(len(marks)):
        found[index] = 0
    length = len(sums)
    while length > 1:
        half = length >> 1
        for index in range(len(marks)):
            first = found[index]
            is_beyond = sums[np.uint64(first + half - 1)] <= marks[index]
            found[index] = select(is_beyond, first + half, first)
        length -= half


@implements(mask_instance, WeightedTokenMasks)
def _mask_weighted_tokens(masks: WeightedTokenMasks, instance: Unmasked, out: Predictions) -> int:
    """Draw positions in proportion to their weights, in rounds, and skip those that are taken."""
    rules, stream, states, sums, marks, drawn = masks
    start_stream(stream, rules.purpose, instance.key)
    wanted = number_to_predict(instance.length_for_rate, rules.masked_lm_prob, len(out.ids))
    wanted = min(wanted, _free_the_text(states, instance, rules))
    total = weight_left = _add_up_free(states, instance.weights, sums)
    while wanted and weight_left:
        if 2 * weight_left < total:  # Keeps the draws that miss under half.
            total = _add_up_free(states, instance.weights, sums)
        for index in range(wanted):
            marks[index] = below(stream, total)
        _find_marks(sums, marks[:wanted], drawn)
        for at in drawn[:wanted]:
            is_free = _take(states, at)
            wanted -= is_free
            weight_left -= instance.weights[np.uint64(at)] * is_free
    return _predict_chosen(states, instance.ids, rules, stream, out)


@kernel
def mask_batch(masks: Any, batch: tuple[Array, ...], out: Predictions) -> None:
    """Mask each row of a batch, which has an array for each field of `Unmasked`."""
    ids, boundaries, weights, lengths, lengths_for_rate, keys = batch
    for row in range(len(ids)):
        instance = Unmasked(
            ids[row], boundaries[row], weights[row], lengths[row], lengths_for_rate[row], keys[row]
        )
        mask_instance(
            masks, instance, Predictions(out.positions[row], out.ids[row], out.weights[row])
        )
