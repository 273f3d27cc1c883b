"""How well a vocabulary fits a text. Words are the Basic tokenizer's, punctuation included."""

import unicodedata
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from bert_data.arrays import Array
from bert_data.config.settings import TokenizerSettings
from bert_data.display import share
from bert_data.tokenizers.encoder import Encoder
from bert_data.tokenizers.spacing import find_spacing
from bert_data.tokenizers.tokenizer import Tokenizer
from bert_data.tokenizers.unicode import from_codes
from bert_data.tokenizers.wordpiece.casing import with_defaults
from bert_data.tokenizers.wordpiece.plain import CONTINUATION
from bert_data.vocab.counting import WordCounts

# Each table adds only this many unknown and shattered words, so their counts are lower bounds.
_WORDS_TRACKED = 1000
_WORDS_REPORTED = 20


@dataclass
class _Totals:
    """Sums over some words."""

    words: int = 0
    pieces: int = 0
    cost: int = 0
    whole: int = 0  # words that are one piece
    unknown: int = 0  # words that are [UNK]

    def rates(self) -> dict[str, Any]:
        return {
            "words": self.words,
            "pieces_per_word": share(self.pieces, self.words),
            "unk_rate": share(self.unknown, self.words),
        }


class VocabularyFit:
    """A vocabulary's figures on a text, added up over the word counts of its chunks."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.settings = tokenizer.settings  # to count its words by
        self._tokenizer = tokenizer
        self._is_used = np.zeros(len(tokenizer), bool)
        self._totals = _Totals()
        self._by_script: defaultdict[str, _Totals] = defaultdict(_Totals)
        self._unknown: Counter[str] = Counter()
        self._shattered: Counter[str] = Counter()

    @cached_property
    def _encoder(self) -> Encoder:
        # The words of a table are normalized already.
        as_they_are = replace(self.settings, lower_case=False, strip_accents=False, protect=())
        return self._tokenizer.with_settings(as_they_are).encoder

    def _encode_words(self, words: str) -> tuple[Array, Array]:
        """The ids of words that each end in LF, and how many each has."""
        lines = self._encoder.encode_sentences(words.encode())
        return lines.ids("int32"), np.diff(lines.line_ends[:, 0], prepend=0)

    def _pieces_of(self, word: str) -> list[str]:
        ids, _ = self._encode_words(f"{word}\n")
        first, *rest = self._tokenizer.readable(ids.tolist())
        return [first.removeprefix(CONTINUATION), *rest]

    def add_text(self, text: bytes, is_verbatim: bool) -> None:
        """Add the figures that need running text. For WordPiece, the words give them all."""

    def _add_pieces(self, ids: Array, pieces: int, cost: int) -> None:
        self._is_used[ids] = True
        self._totals.pieces += pieces
        self._totals.cost += cost

    def add_words(self, table: WordCounts) -> None:
        ids, pieces = self._encode_words(from_codes(table.words).replace(" ", "\n"))
        counts = table.counts
        lengths = table.lengths()
        is_unknown = np.zeros(len(table), bool)
        word_numbers = np.repeat(np.arange(len(table)), pieces)
        is_unknown[word_numbers[ids == self._tokenizer.special_ids.unk]] = True
        costs = np.where(is_unknown, lengths, pieces)
        self._add_pieces(ids, int(counts @ pieces), int(counts @ costs))
        self._totals.words += int(counts.sum())
        self._totals.whole += int(counts[(pieces == 1) & ~is_unknown].sum())
        self._totals.unknown += int(counts[is_unknown].sum())
        self._add_to_scripts(table, pieces, is_unknown)

        words = table.strings()
        # A word in five pieces is worse than four words in two.
        scores = (
            (self._unknown, counts * is_unknown),
            (self._shattered, counts * np.maximum(pieces - 1, 0) ** 2),
        )
        for counter, score in scores:
            worst = np.argsort(-score, kind="stable")[
                : min(_WORDS_TRACKED, np.count_nonzero(score))
            ]
            counter.update({words[each]: int(score[each]) for each in worst})
            for word, _ in counter.most_common()[10 * _WORDS_TRACKED :]:
                del counter[word]

    def _add_to_scripts(self, table: WordCounts, pieces: Array, is_unknown: Array) -> None:
        """Add each word to the script of its first character."""
        lengths = table.lengths()
        word_starts = np.cumsum(lengths + 1) - lengths - 1
        codes, groups = np.unique(table.words[word_starts], return_inverse=True)
        sums = (
            np.bincount(groups, table.counts * values, len(codes)).astype(np.int64).tolist()
            for values in (1, pieces, is_unknown)
        )
        for code, word_count, piece_count, unknown_count in zip(codes.tolist(), *sums, strict=True):
            totals = self._by_script[_script(code)]
            totals.words += word_count
            totals.pieces += piece_count
            totals.unknown += unknown_count

    def to_dict(self) -> dict[str, Any]:
        """The figures. `cost` counts pieces, and an [UNK] word as one for each character."""
        totals = self._totals
        tokenizer = self._tokenizer
        ordinary = tokenizer.ordinary_ids()
        unused = ordinary[~self._is_used[ordinary]]
        examples = unused[:: len(unused) // _WORDS_REPORTED + 1]
        scripts = sorted(self._by_script.items(), key=lambda item: -item[1].words)
        return {
            "vocab": tokenizer.name,
            "size": len(tokenizer),
            **totals.rates(),
            "pieces": totals.pieces,
            "cost": totals.cost,
            "whole_word_share": share(totals.whole, totals.words),
            "scripts": {script: counts.rates() for script, counts in scripts},
            "unknown_words": dict(self._unknown.most_common(_WORDS_REPORTED)),
            "shattered_words": {
                word: self._pieces_of(word)
                for word, _ in self._shattered.most_common(_WORDS_REPORTED)
            },
            "unused_pieces": len(unused),
            "unused_examples": [tokenizer.readable([id_])[0] for id_ in examples],
            "unused_as_text": as_text(tokenizer, [tokenizer.tokens[id_] for id_ in examples]),
        }


class _SpacedFit(VocabularyFit):
    """The fit of a tokenizer whose tokens include spaces, in figures comparable to WordPiece's.

    Pieces are counted in the running text. For the other figures, each word is tokenized after a
    space.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        super().__init__(tokenizer)
        self.settings = with_defaults(TokenizerSettings())
        self._is_space = np.array([text == b" " for text in tokenizer.token_bytes])

    @cached_property
    def _encoder(self) -> Encoder:
        return self._tokenizer.encoder

    def _encode_words(self, words: str) -> tuple[Array, Array]:
        """A token for the space alone is no part of the word. Before a comma there is none."""
        ids, pieces = super()._encode_words(words)
        word_numbers = np.repeat(np.arange(len(pieces)), pieces)
        is_text = ~self._is_space[ids]
        return ids[is_text], np.bincount(word_numbers[is_text], minlength=len(pieces))

    def add_text(self, text: bytes, is_verbatim: bool) -> None:
        encoder = self._encoder
        if is_verbatim:
            lines = encoder.encode_documents(text)
        else:
            lines = encoder.encode_sentences(text, find_spacing(text))
        ids = lines.ids("int32")
        unknown = lines.unknown_words.decode(errors="replace").split("\n")[:-1]
        super()._add_pieces(ids, len(ids), len(ids) - len(unknown) + sum(map(len, unknown)))

    def _add_pieces(self, ids: Array, pieces: int, cost: int) -> None:
        """Do nothing: `add_text` counts the pieces."""


def fit_of(tokenizer: Tokenizer) -> VocabularyFit:
    """An empty fit, of the right kind for a tokenizer."""
    return (VocabularyFit if tokenizer.splits_like_bert else _SpacedFit)(tokenizer)


def as_text(tokenizer: Tokenizer, tokens: list[str]) -> list[str]:
    """The tokens that are whole characters, with ▁ for a space. WordPiece's stay as they are."""
    if tokenizer.splits_like_bert:
        return tokens
    texts = (tokenizer.join_tokens([tokenizer.ids[token]]) for token in tokens)
    return [text.replace(" ", "▁") for text in texts if text.isprintable() and "\ufffd" not in text]


@cache
def _script(code: int) -> str:
    """A character's script. Python has no table of them, but a letter's name starts with it."""
    char = chr(code)
    if not unicodedata.category(char).startswith(("L", "M")):
        return "Digits" if char.isdigit() else "Symbols"
    full_name = unicodedata.name(unicodedata.normalize("NFKC", char)[0], "Other")
    name = full_name.replace("-", " ").split()[0]
    return "Han" if name == "CJK" else name.title()
