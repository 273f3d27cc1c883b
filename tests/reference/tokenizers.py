"""Plain-Python twins of the kernels that split text into pre-tokens, and find word starts."""

import codecs
import re
from collections.abc import Sequence
from itertools import pairwise

from bert_data.arrays import Array
from bert_data.tokenizers.driver.text_kernels import JOINED, MAX_JOINS_IN_A_WORD
from bert_data.tokenizers.tokenizer import Tokenizer
from bert_data.tokenizers.word_kernels import (
    ALWAYS_SPLIT,
    LENGTH_SHIFT,
    LONGEST_SEGMENTED_WORD,
    SEPARATE,
    UNSPACED,
    WIDE_STOP,
)


def cuts(text: bytes) -> list[int]:
    """Where each pre-token starts, and the end."""
    return [found.start() for found in re.finditer(rb"^|(?<=[^\0- ])(?= )|(?=\n)|(?<=\n)", text)]


def word_starts(line: str, flagged_ids: Sequence[int], starts_word: Sequence[bool]) -> list[bool]:
    joins, spaces = sum(id_ >= JOINED for id_ in flagged_ids), line.count(" ")
    is_segmented = joins <= MAX_JOINS_IN_A_WORD * spaces
    return [
        bool(starts_word[id_ & ~JOINED]) and not (is_segmented and id_ >= JOINED)
        for id_ in flagged_ids
    ]


def find_words(row: Sequence[int], tokenizer: Tokenizer, characters: Array) -> list[int]:
    """Whether each token starts a word, in a row of sequences that each end in [SEP]."""
    starts = [int(tokenizer.starts_word[id_]) for id_ in row]
    ends = [at + 1 for at, id_ in enumerate(row) if id_ == tokenizer.special_ids.sep]
    for first, end in pairwise([0, *ends]):
        units = _whole_characters(row, range(first, end), tokenizer, characters)
        starts[first] |= not tokenizer.splits_like_bert
        word_lengths, has_spaces = [0], False
        for (_, before), (at, flags) in pairwise([(first, []), *units]):
            if before and starts[at] and not before[-1] & (ALWAYS_SPLIT | WIDE_STOP):
                word_lengths += [] if flags and flags[0] & ALWAYS_SPLIT else [0]
                has_spaces |= all(flag & UNSPACED for flag in before[-1:] + flags[:1])
            word_lengths[-1] += sum((flag & UNSPACED) >> LENGTH_SHIFT for flag in flags)
        squares = sum(length**2 for length in word_lengths)
        are_short = squares <= LONGEST_SEGMENTED_WORD * sum(word_lengths)
        splitting = SEPARATE if has_spaces and are_short else SEPARATE | UNSPACED
        for (_, before), (at, flags) in pairwise(units):
            starts[at] |= bool(before) and any(it & splitting for it in before[-1:] + flags[:1])
    return starts


def _whole_characters(
    row: Sequence[int], places: range, tokenizer: Tokenizer, characters: Array
) -> list[tuple[int, list[int]]]:
    """Each group of tokens that share characters: its place, and the flags of those characters."""
    groups: list[tuple[int, bytes]] = []
    for at in places:
        token_bytes = tokenizer.token_bytes[row[at]]
        if groups and 0x80 <= token_bytes[0] < 0xC0 and _ends_in_mid_character(groups[-1][1]):
            groups[-1] = groups[-1][0], groups[-1][1] + token_bytes
        else:
            groups.append((at, token_bytes))
    unknown = [ALWAYS_SPLIT * tokenizer.splits_like_bert]
    return [
        (at, unknown)
        if row[at] == tokenizer.special_ids.unk
        else (at, [int(characters[ord(it)]) for it in text.lstrip(b" ").decode(errors="replace")])
        for at, text in groups
    ]


def _ends_in_mid_character(text: bytes) -> bool:
    return codecs.utf_8_decode(text, "replace", False)[1] < len(text)
