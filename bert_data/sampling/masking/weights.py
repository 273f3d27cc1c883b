"""`--mask-weights`: a file that makes some words more likely to be predicted."""

import math
import unicodedata
from typing import Self

import msgspec
import numpy as np

from bert_data.errors import BertDataError
from bert_data.io import files
from bert_data.io.files import Count, read_text
from bert_data.sampling.masking.weight_kernels import (
    IS_STEM,
    ORDINARY_WEIGHT,
    WeightLexicon,
    fill_shortcuts,
)
from bert_data.tokenizers.driver.trie_kernels import WORD_START, build_trie
from bert_data.tokenizers.tokenizer import Tokenizer

MAX_WEIGHT = 100_000

_FINAL_JAMO = [chr(code).encode() for code in range(0x11A8, 0x11C3)]


def read_weights(path: str) -> dict[str, float]:
    """Read a file that has a word and its weight on each line."""
    weights = {}
    for number, line in enumerate(unicodedata.normalize("NFC", read_text(path)).splitlines(), 1):
        if not line.strip():
            continue
        try:
            word, text = line.strip().rsplit(maxsplit=1)
            weight = float(text)
        except ValueError:
            word, weight = "", math.nan
        if not 0 <= weight <= MAX_WEIGHT:
            raise BertDataError(
                f"{path}, line {number}: {line[:60]!r} is not a word, a space or tab, and a "
                f"weight from 0 to {MAX_WEIGHT:,} such as 2.5",
                "correct the line",
            )
        weights[word] = weight
    if not weights:
        raise BertDataError(f"{path}: lists no words", "put a word and its weight on each line")
    return weights


class WeightsRecord(msgspec.Struct, frozen=True):
    """The size and hash of a weights file, for the manifest."""

    words: Count
    xxh3: str

    @classmethod
    def of(cls, weights: dict[str, float]) -> Self:
        return cls(len(weights), files.hash_of(files.to_json(weights)))


def entries_of(weights: dict[str, float], tokenizer: Tokenizer) -> dict[bytes, int]:
    """Map each word's token bytes to its trie value. A word that ends in Hangul is a stem."""
    entries = {}
    for word_bytes, (word, weight) in zip(
        tokenizer.word_bytes(weights), weights.items(), strict=True
    ):
        is_stem = "가" <= word[-1] <= "힣"
        # A word has no space before it after punctuation, or in unspaced text.
        for form in filter(None, (word_bytes, word_bytes.removeprefix(b" "))):
            entries[form] = math.ceil(weight * ORDINARY_WEIGHT) << 1 | IS_STEM * is_stem
            # In jamo, 사 would also be the start of 산.
            for final in _FINAL_JAMO if is_stem and tokenizer.settings.strip_accents else []:
                entries.setdefault(form + final, ORDINARY_WEIGHT << 1 | IS_STEM)
    return entries


def build_lexicon(entries: dict[bytes, int], tokenizer: Tokenizer) -> WeightLexicon:
    token_bytes = tokenizer.token_bytes
    lexicon = WeightLexicon(
        trie=build_trie(
            symbols=np.frombuffer(b"".join(entries), np.uint8),
            lengths=np.array([*map(len, entries)]),
            roots=np.full(len(entries), WORD_START),
            values=np.array([*entries.values()]),
        ),
        token_bytes=np.frombuffer(b"".join(token_bytes), np.uint8).copy(),
        offsets=np.cumsum([0, *map(len, token_bytes)]),
        weights=np.empty((len(token_bytes), 2), np.int32),
        next_byte_bits=np.empty(len(token_bytes), np.int64),
        first_byte_bit=np.empty(len(token_bytes), np.uint8),
        walk_from_root=np.empty((len(token_bytes), 2), np.int32),
    )
    fill_shortcuts(lexicon)
    return lexicon
