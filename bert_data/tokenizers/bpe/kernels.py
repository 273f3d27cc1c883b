"""Byte-level BPE, compiled: split a pre-token into words, and merge each word's bytes."""

from typing import NamedTuple

import numpy as np

from bert_data.arrays import Array
from bert_data.native.jit import implements, inline
from bert_data.tokenizers.bpe.merge_kernels import Merges, merge_word, room_for_word
from bert_data.tokenizers.bpe.pattern_kernels import SPACE, end_of_gpt2_word, end_of_llama_word
from bert_data.tokenizers.driver.cache_kernels import look_up, remember
from bert_data.tokenizers.driver.kernels import Buffers, encode_pre_token, stands_alone
from bert_data.tokenizers.driver.text_kernels import BLANK, code_before
from bert_data.tokenizers.driver.trie_kernels import NO_VALUE, value_of

# The ways to split text into words. CLIP's text comes split already, by single spaces.
GPT2_WORDS, LLAMA3_WORDS, QWEN2_WORDS, CLIP_WORDS = range(4)
DROPPED = -1  # the id of a byte that is left out


class BpeTables(NamedTuple):
    pattern: int
    classes: Array  # for each code point
    byte_ids: Array  # [2, 256]: within a word, and at its end
    byte_ranks: Array  # [2, 256, 256]: of two bytes' merge, likewise
    merges: Merges
    whole_words: Array  # a trie of the tokens that a word becomes with no merging


@inline
def _end_of_word(tables: BpeTables, text: Array, at: int, end: int) -> tuple[int, int]:
    if tables.pattern == LLAMA3_WORDS or tables.pattern == QWEN2_WORDS:
        max_digits = 3 if tables.pattern == LLAMA3_WORDS else 1
        return end_of_llama_word(text, at, end, tables.classes, max_digits)
    stop, kind = end_of_gpt2_word(text, at, end, tables.classes)
    while tables.pattern == CLIP_WORDS and stop < end and text[stop] != BLANK:
        stop += 1
    return stop, kind


@inline
def _encode_word(tables: BpeTables, word: Array, out: Buffers, count: int) -> int:
    token = value_of(tables.whole_words, word)
    if token != NO_VALUE:
        out.ids[count] = token
        return count + 1
    symbols, ranks = room_for_word(out.scratch, len(word))
    length, previous = 0, word[0]
    for at in range(len(word)):
        is_last = np.uint64(at == len(word) - 1)
        symbols[length] = tables.byte_ids[is_last, word[at]]
        if symbols[length] != DROPPED:
            ranks[max(0, length - 1)] = tables.byte_ranks[is_last, previous, word[at]]
            length, previous = length + 1, word[at]
    return merge_word(tables.merges, out.scratch, len(word), length, out.ids, count)


@implements(encode_pre_token, BpeTables)
def _encode_pre_token(
    tables: BpeTables, text: Array, at: int, end: int, out: Buffers, count: int, unknown: int
) -> tuple[int, int]:
    """Words are cached too, because ` cat` is a hit more often than the pre-token ` cat,` is."""
    while at < end:
        at += tables.pattern == CLIP_WORDS and text[at] == BLANK
        stop, kind = _end_of_word(tables, text, at, end)
        if stop == at + 1:
            out.ids[count] = tables.byte_ids[1, text[at]]
            at, count = stop, count + (out.ids[count] != DROPPED)
            continue
        new_count = -1 if kind == SPACE else look_up(out.cache, text, at, stop, out.ids, count)
        if new_count < 0:
            new_count = _encode_word(tables, text[at:stop], out, count)
            if kind != SPACE:
                remember(out.cache, text, at, stop, out.ids, count, new_count)
        at, count = stop, new_count
    return count, unknown


@implements(stands_alone, BpeTables)
def _stands_alone(tables: BpeTables, text: Array, stop: int) -> bool:
    """Whitespace at the end of a pre-token makes one word with the spaces after it."""
    return tables.classes[code_before(text, stop)] != SPACE
