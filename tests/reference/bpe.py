"""BPE in plain Python, over bytes and over characters: the twins of the kernels."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import regex

from bert_data.tokenizers.bpe.byte_level import BYTE_CHARACTERS, END_OF_WORD, clip_words
from bert_data.tokenizers.bpe.vocab_json import ClipTokenizer, VocabJsonTokenizer

GPT2_WORD = regex.compile(
    r"'(?:[stmd]|re|ve|ll)| ?(?:\p{L}+|\p{N}+|[^\s\p{L}\p{N}]+)|\s+(?!\S)|\s+"
)


def gpt2_words(text: str) -> list[str]:
    """The words of a text, with nothing lost. A space goes with the word after it."""
    return GPT2_WORD.findall(text)


def gpt2_words_with_lone_digits(text: str) -> list[str]:
    return [word for part in regex.split(r"(\p{N})", text) for word in gpt2_words(part)]


def merge(symbols: list[str], ranks: Mapping[tuple[str, str], int]) -> list[str]:
    """Apply the merges, lowest rank first. This is quadratic, where the kernel keeps a heap."""
    while known := [
        (ranks[pair], at) for at, pair in enumerate(pairwise(symbols)) if pair in ranks
    ]:
        _, at = min(known)
        symbols[at : at + 2] = [symbols[at] + symbols[at + 1]]
    return symbols


def tokenize_characters(
    text: str, tokens: Sequence[str], ranks: Mapping[tuple[str, str], int], splits_at_spaces: bool
) -> list[str]:
    """Merge the whole text, or each word. A character that is no token becomes its bytes."""
    text = text.replace(" ", "▁")
    found = []
    for word in regex.split("(?=▁)", text) if splits_at_spaces else [text]:
        symbols = []
        for char in word:
            symbols += [char] if char in tokens else [f"<0x{byte:02X}>" for byte in char.encode()]
        found += merge(symbols, ranks)
    return found


def tokenize(text: str, tokenizer: VocabJsonTokenizer) -> list[str]:
    ranks = {(left, right): rank for rank, (left, right) in enumerate(tokenizer.merges)}
    is_clip = isinstance(tokenizer, ClipTokenizer)
    tokens = []
    for word in clip_words(text) if is_clip else gpt2_words(text):
        symbols = [BYTE_CHARACTERS[byte] for byte in word.encode()]
        if is_clip:
            symbols[-1] += END_OF_WORD
        tokens += merge(symbols, ranks)
    return tokens
