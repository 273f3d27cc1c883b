"""Counting words, compiled. A list of words is an array of code points, with a space after each."""

import math

import numpy as np

from bert_data.arrays import Array
from bert_data.native.jit import inline, kernel
from bert_data.tokenizers.bpe.pattern_kernels import end_of_gpt2_word
from bert_data.tokenizers.driver.text_kernels import BLANK, NEWLINE, decode_utf8
from bert_data.tokenizers.wordpiece.kernels import (
    CONTEXTUAL,
    FIRST_PROTECTED,
    CharacterTable,
    end_of_pre_token,
    read_word,
)

# Weights are fixed-point, so that their sums do not depend on the order of adding.
WEIGHT_UNIT = 1024
END_OF_DOCUMENT = -1
# A byte-level word may hold spaces and controls. In a list they are surrogates, which no text has.
BLANKS_MOVED_TO = 0xD800

_SPREAD = 0x2545F4914F6CDD1D


@kernel
def split_words(
    text: Array, size: int, table: CharacterTable, word: Array, words: Array, at: int, count: int
) -> tuple[int, int, int]:
    """Append the words of `text[at:size]` to `words[:count]`, and an LF for each empty line.

    Returns (at, stop, count). If `at < size`, plain Python must split `text[at:stop]`.
    """
    while at < size:
        start = at
        stop = end_of_pre_token(text, at)
        count_before = count
        while at < stop:
            at, length, kind = read_word(text, at, stop, table, word)
            if kind == CONTEXTUAL:
                return start, stop, count_before
            if length and word[0] < FIRST_PROTECTED:
                for index in range(length):
                    words[count + index] = word[index]
                words[count + length] = BLANK
                count += length + 1
        if text[stop] == NEWLINE and (stop == 0 or text[stop - 1] == NEWLINE):
            words[count] = NEWLINE
            count += 1
        at = stop + 1
    return size, size, count


@kernel
def split_byte_level_words(
    text: Array, line_stops: Array, classes: Array, longest: int, words: Array
) -> int:
    """List the words of GPT-2's pattern, cut to `longest` characters. Returns the list's size."""
    at = count = 0
    for line_stop in line_stops:
        while at < line_stop:
            stop, _ = end_of_gpt2_word(text, at, line_stop, classes)
            limit = count + longest
            while at < stop and count < limit:
                code, width = decode_utf8(text, at)
                words[count] = code + BLANKS_MOVED_TO * (code <= BLANK)
                at += width
                count += 1
            words[count] = BLANK
            count += 1
            at = stop
        at = line_stop + 1
    return count


@inline
def _same_word(words: Array, at: int, others: Array, other_at: int) -> bool:
    while words[at] == others[other_at]:
        if words[at] == BLANK:
            return True
        at += 1
        other_at += 1
    return False


@kernel
def number_words(words: Array, slots: Array, distinct: Array, starts: Array, numbers: Array) -> int:
    """Number the words in order of first appearance, and copy each new one to `distinct`.

    `slots` is a hash table of number + 1, empty and larger than the list. Returns how many differ.
    """
    at = found = starts[0] = 0
    for index in range(len(numbers)):
        if words[at] == NEWLINE:
            numbers[index] = END_OF_DOCUMENT
            at += 1
            continue
        stop = at
        hashed = np.int64(0)
        while words[stop] != BLANK:
            hashed = (hashed ^ words[stop]) * _SPREAD
            stop += 1
        slot = (hashed >> 36) & (len(slots) - 1)
        while slots[slot] and not _same_word(words, at, distinct, starts[slots[slot] - 1]):
            slot = (slot + 1) & (len(slots) - 1)
        if not slots[slot]:
            for offset in range(stop + 1 - at):
                distinct[starts[found] + offset] = words[at + offset]
            starts[found + 1] = starts[found] + stop + 1 - at
            found += 1
            slots[slot] = found
        numbers[index] = slots[slot] - 1
        at = stop + 1
    return found


@kernel
def tally_words(numbers: Array, in_document: Array, counts: Array, weights: Array) -> None:
    """Count each word. Its weight is the sum, over documents, of the root of its count there."""
    start = 0
    for stop in range(len(numbers) + 1):
        if stop < len(numbers) and numbers[stop] != END_OF_DOCUMENT:
            in_document[numbers[stop]] += 1
            continue
        for at in range(start, stop):
            number = numbers[at]
            count = in_document[number]
            if count:
                counts[number] += count
                weights[number] += int(math.sqrt(count) * WEIGHT_UNIT)
                in_document[number] = 0
        start = stop + 1
