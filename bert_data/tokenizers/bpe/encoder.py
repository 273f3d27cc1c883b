"""The encoders for BPE: they build the tables that its kernels need."""

from collections.abc import Mapping, Sequence
from operator import add
from typing import Any, NamedTuple

import numpy as np

from bert_data.arrays import Array
from bert_data.errors import BertDataError
from bert_data.readers.documents import as_one_line, with_line_ends
from bert_data.tokenizers.bpe.byte_level import (
    BYTE_CHARACTERS,
    BYTES_OF_UTF8,
    END_OF_WORD,
    character_classes,
    clip_words,
)
from bert_data.tokenizers.bpe.character_kernels import (
    NO_TOKEN,
    CharacterBpeTables,
    joinable_pairs,
)
from bert_data.tokenizers.bpe.kernels import CLIP_WORDS, DROPPED, GPT2_WORDS, BpeTables
from bert_data.tokenizers.bpe.merge_kernels import (
    NO_MERGE,
    Merges,
    merge_tables,
    rank_all_pairs,
    scratch_size,
)
from bert_data.tokenizers.driver.encoder import KernelEncoder
from bert_data.tokenizers.driver.punctuation import final_marks
from bert_data.tokenizers.driver.text_kernels import (
    BLANK,
    CARRIAGE_RETURN_STAND_IN,
    LINE_FEED_STAND_IN,
)
from bert_data.tokenizers.driver.trie_kernels import WORD_START, build_trie
from bert_data.tokenizers.encoder import EncodedLines
from bert_data.tokenizers.spacing import (
    ALL_SPACED,
    NO_PREFIX,
    PrefixSpace,
    Spacing,
    after_spaces,
    with_prefix_spaces,
)
from bert_data.tokenizers.unicode import to_codes

BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]

_STAND_INS, _LINE_ENDS = [LINE_FEED_STAND_IN, CARRIAGE_RETURN_STAND_IN], [0x0A, 0x0D]


class BpeModel(NamedTuple):
    name: str
    ids: Mapping[str, int]
    merges: Sequence[Sequence[str]]

    def merge_ids(self) -> Array:
        """Three rows: each merge's left token, its right one, and the one that it makes."""
        if len(self.merges) >= NO_MERGE:
            raise BertDataError(
                f"{self.name}: over the limit of {NO_MERGE:,} merges", "check the path"
            )
        lefts, rights = ([pair[side] for pair in self.merges] for side in (0, 1))
        rows = lefts, rights, map(add, lefts, rights)
        return np.stack([np.fromiter(map(self.ids.__getitem__, row), np.int64) for row in rows])


class ByteLevel(NamedTuple):
    """How a byte-level tokenizer differs from GPT-2's."""

    pattern: int = GPT2_WORDS
    isolates_digits: bool = False
    ignore_merges: bool = False  # A word that is a token becomes that, whatever the merges say.
    drops_missing_bytes: bool = False  # Otherwise a byte with no token is an error.


_LIKE_GPT2 = ByteLevel()


class _BaseEncoder(KernelEncoder):
    """What both kinds of BPE share: the space before a word is part of its first token."""

    cache_slot_bits = 18  # The cache holds words as well as pre-tokens.

    def __init__(
        self, tables: Any, marks: Array, added_tokens: Mapping[str, int], prefix: PrefixSpace
    ) -> None:
        super().__init__(tables, marks, added_tokens, prefix)
        self._prefix = prefix
        self._unprefixed = tuple(map(as_one_line, [*prefix.unless_before, *added_tokens]))

    def scratch_size(self, longest_line: int) -> int:
        return scratch_size(longest_line)

    def encode_lines(self, text: bytes) -> EncodedLines:
        if self._prefix.at_start:
            text = with_prefix_spaces(text, self._unprefixed)
        return self._encode(text)

    def encode_sentences(self, text: bytes, spacing: Spacing = ALL_SPACED) -> EncodedLines:
        if self._prefix.at_start:
            return self._encode(with_prefix_spaces(text, self._unprefixed, spacing.attached))
        return self.encode_lines(after_spaces(text, spacing))

    def _encode(self, text: bytes) -> EncodedLines:
        return super().encode_lines(text)


class BpeEncoder(_BaseEncoder):
    """The encoder of byte-level BPE, as in GPT-2, RoBERTa and Llama 3."""

    def __init__(
        self,
        model: BpeModel,
        added_tokens: Mapping[str, int],
        kind: ByteLevel = _LIKE_GPT2,
        prefix: PrefixSpace = NO_PREFIX,
    ) -> None:
        self._name = model.name
        ids = model.ids
        self._missing = max([*ids.values(), *added_tokens.values()]) + 1  # for a byte with no token
        missing = DROPPED if kind.drops_missing_bytes else self._missing
        endings = "", END_OF_WORD if kind.pattern == CLIP_WORDS else ""
        byte_ids = np.array(
            [[ids.get(it + end, missing) for it in BYTE_CHARACTERS] for end in endings]
        )
        byte_ids[:, _STAND_INS] = byte_ids[:, _LINE_ENDS]
        self._has_every_byte = byte_ids[:, BYTES_OF_UTF8].max() < self._missing
        merges = merge_tables(*model.merge_ids())
        tables = BpeTables(
            kind.pattern,
            character_classes(kind.isolates_digits),
            byte_ids,
            _byte_ranks(merges, byte_ids),
            merges,
            _trie_of_bytes(ids if kind.ignore_merges else {}),
        )
        marks = final_marks({} if kind.pattern == CLIP_WORDS else ids)
        super().__init__(tables, marks, added_tokens, prefix)

    def _encode(self, text: bytes) -> EncodedLines:
        lines = super()._encode(text)
        if not self._has_every_byte and (is_missing := lines.flagged_ids == self._missing).any():
            line = np.searchsorted(lines.line_ends[:, 0], is_missing.argmax(), side="right")
            start = with_line_ends(text.split(b"\n")[line]).decode()[:40]
            raise BertDataError(
                f"{self._name}: has no token for a byte of the text that starts {start!r}",
                "check that it is a byte-level vocabulary, of this style",
            )
        return lines


class ClipEncoder(BpeEncoder):
    """CLIP's encoder. It cleans the text and splits it into words in Python, before the kernel."""

    def __init__(self, model: BpeModel) -> None:
        super().__init__(model, {}, ByteLevel(CLIP_WORDS))

    def encode_texts(self, texts: Sequence[str]) -> EncodedLines:
        lines = "".join(" ".join(clip_words(text)) + "\n" for text in texts)
        return super().encode_lines(lines.encode(errors="replace"))

    def encode_lines(self, text: bytes) -> EncodedLines:
        return self.encode_texts(with_line_ends(text, b" ", b" ").decode().split("\n")[:-1])


class CharacterBpeEncoder(_BaseEncoder):
    """The encoder of BPE over characters, as in Llama 2, Gemma and mmBERT.

    The model must have ▁, and the token of each byte that a character could fall back to. No merge
    may take such a token.
    """

    def __init__(
        self,
        model: BpeModel,
        added_tokens: Mapping[str, int],
        splits_at_spaces: bool,
        prefix: PrefixSpace,
    ) -> None:
        ids, space = model.ids, model.ids["▁"]
        characters = "".join(token for token in ids if len(token) == 1)
        character_ids = np.full(ord(max(characters)) + 2, NO_TOKEN, np.int32)
        character_ids[to_codes(characters)] = [ids[char] for char in characters]
        character_ids[BLANK] = space
        byte_ids = np.array([ids.get(token, NO_TOKEN) for token in BYTE_TOKENS])
        byte_ids[_STAND_INS] = byte_ids[_LINE_ENDS]

        lefts, rights, merged = model.merge_ids()
        firsts, lasts = np.full((2, max(ids.values()) + 1), NO_TOKEN)
        firsts[[*ids.values()]] = [ids.get(token[:1], NO_TOKEN) for token in ids]
        lasts[[*ids.values()]] = [ids.get(token[-1:], NO_TOKEN) for token in ids]
        if splits_at_spaces:
            is_within_word = firsts[rights] != space
            lefts, rights, merged = (each[is_within_word] for each in (lefts, rights, merged))
        merges = merge_tables(lefts, rights, merged)
        joinable = joinable_pairs(lasts[lefts], firsts[rights])
        tables = CharacterBpeTables(character_ids, byte_ids, merges, joinable)
        pairs = {left[-1] + right[0] for left, right in model.merges}
        alone = {it: ids[it] for it in characters if splits_at_spaces or f"{it}▁" not in pairs}
        super().__init__(tables, final_marks(alone, but=pairs), added_tokens, prefix)


def _byte_ranks(merges: Merges, byte_ids: Array) -> Array:
    ranks = np.empty((2, 256, 256), np.int32)
    for ends_word in range(2):
        rank_all_pairs(merges, byte_ids[0], byte_ids[ends_word], ranks[ends_word])
    return ranks


def _trie_of_bytes(ids: Mapping[str, int]) -> Array:
    """The tokens by their bytes, as the kernels see those. Other characters match no byte."""
    codes = to_codes("".join(ids))
    symbols = 256 + np.arange(codes.max(initial=0x200) + 1)
    symbols[to_codes(BYTE_CHARACTERS)[BYTES_OF_UTF8]] = BYTES_OF_UTF8
    symbols[to_codes(BYTE_CHARACTERS)[_LINE_ENDS]] = _STAND_INS
    ids = {token: id_ for token, id_ in ids.items() if token}
    lengths, values = np.array([*map(len, ids)]), np.array([*ids.values()])
    return build_trie(symbols[codes], lengths, np.full(len(ids), WORD_START), values)
