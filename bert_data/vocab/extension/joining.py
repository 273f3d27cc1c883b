"""Extending BPE and Unigram. Each new token joins pieces that the model has."""

import logging
import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import msgspec
import numpy as np

from bert_data.tokenizers.json_tokenizer import JsonTokenizer
from bert_data.tokenizers.tokenizer import is_marker
from bert_data.tokenizers.wordpiece.plain import CONTINUATION
from bert_data.vocab.byte_bpe import train_bpe
from bert_data.vocab.counting import WordCounts
from bert_data.vocab.counting_kernels import WEIGHT_UNIT
from bert_data.vocab.counting_tasks import WordCounter, pre_token_counter
from bert_data.vocab.extension.extender import Extender, Extension
from bert_data.vocab.extension.model_words import PieceWords, as_pieces, model_words
from bert_data.vocab.wordpiece import train_wordpiece

# How far a new Unigram piece scores above its old pieces at least, so that it wins over them.
_SCORE_MARGIN = 0.1
_SCORE_DECIMALS = 4

_log = logging.getLogger(__name__)


class _JoiningExtender(Extender[JsonTokenizer]):
    """Adds the common characters that the model lacks, and then tokens of several pieces.

    The library numbers added tokens from the end of the model's own. So to keep their ids, those
    that follow the model's, such as ModernBERT's [MASK], become tokens of the model too.
    """

    def counter(self, is_verbatim: bool) -> WordCounter:
        return pre_token_counter(is_verbatim)

    def extend(self, table: WordCounts, workers: int | None) -> Extension:
        file = self.base.file
        words = model_words(file, table)
        missing = self._missing_characters(words)
        characters = self._worth_adding(missing, words)
        pieces = as_pieces(file, words, missing, set(characters))
        added, model = self._train(pieces, characters, workers)
        return Extension(self.base.with_model(model), added)

    @abstractmethod
    def _train(
        self, words: PieceWords, characters: list[str], workers: int | None
    ) -> tuple[list[str], dict[str, Any]]:
        """The new tokens, from `characters` on, and the model's keys that change."""

    def _missing_characters(self, words: WordCounts) -> Counter[str]:
        counts: Counter[str] = Counter()
        for form, number in zip(words.forms.tolist(), words.form_counts.tolist(), strict=True):
            counts[chr(form >> 1)] += number
        return Counter({char: counts[char] for char in counts if char not in self.base.ids})

    def _worth_adding(self, characters: Counter[str], words: WordCounts) -> list[str]:
        """The characters that are as common as the words that could fill the room instead."""
        is_split = np.array([word not in self.base.ids for word in words.strings()], bool)
        rivals = np.sort(words.counts[is_split])
        least = rivals[-self.num_tokens] if self.num_tokens <= len(rivals) else 1
        return [char for char, number in characters.most_common(self.num_tokens) if number >= least]

    def _can_add(self, token: str) -> bool:
        """False for an old token, which text that lacks every new one would then get.

        False too for one like `<b>`, which would be taken for a special token.
        """
        return token not in self.base.ids and not is_marker(token)

    def _sizes_to_train(self, room: int) -> Iterator[int]:
        """Ever larger sizes, since some of what a trainer finds cannot be added."""
        return ((room + room // 50 + 1) << attempt for attempt in count())

    def _warn_of_added_tokens(self) -> None:
        """For a model that finds its tokens in text, where it did not find the added ones."""
        file = self.base.file
        for token in file.plain_added_tokens:
            is_restricted = token.single_word or (file.steps("normalizer") and not token.normalized)
            if token.id >= file.model_size and is_restricted:
                _log.warning(
                    f"{file.name}: to keep its id, the added token {token.content!r} becomes a "
                    "piece, which also matches within words and in normalized text; if it must "
                    "not, extend the tokenizer without its added tokens, and then add them"
                )
                return


class BpeExtender(_JoiningExtender):
    """Learns new merges, which rank after all the old ones."""

    def tokens_in_use(self) -> set[str]:
        file = self.base.file
        return {*(token.content for token in file.added_tokens), *map("".join, file.merges())}

    def _train(
        self, words: PieceWords, characters: list[str], workers: int | None
    ) -> tuple[list[str], dict[str, Any]]:
        file = self.base.file
        if file.option("ignore_merges"):
            self._warn_of_added_tokens()
        strings, symbols = words.table.strings(), list(words.pieces)
        # By counts, the names that single articles repeat would take the room. Rounded up, a
        # weight is still no more than the count, so `min_frequency` holds.
        weights = -(-words.table.weights // WEIGHT_UNIT)
        for size in self._sizes_to_train(self.num_tokens - len(characters)):
            size += len(symbols)
            model = train_bpe(strings, weights, symbols, size, self.min_frequency)
            found = [["".join(words.pieces_of(side)) for side in it] for it in model["merges"]]
            added, merges = self._first_merges(found, characters)
            if len(added) == self.num_tokens or len(model["vocab"]) < size:
                break
        vocab = {token: id_ for id_, token in enumerate(self.tokens_with(added)) if token}
        return added, {"vocab": vocab, "merges": [*file.merges(), *merges]}

    def _first_merges(
        self, found: list[list[str]], characters: list[str]
    ) -> tuple[list[str], list[list[str]]]:
        """The tokens that fill the room, and their merges."""
        added = dict.fromkeys(characters)
        made_by_refused: set[str] = set()
        merges = []
        for left, right in found:
            if len(added) == self.num_tokens:
                break
            if self._can_add(left + right) and made_by_refused.isdisjoint((left, right)):
                added[left + right] = None
                merges.append([left, right])
            elif left + right not in added:
                made_by_refused.add(left + right)
        return list(added), merges


class UnigramExtender(_JoiningExtender):
    """Adds the runs of pieces that save most, each scored by how common it is."""

    def tokens_in_use(self) -> set[str]:
        return set(self.base.tokens)  # Unigram finds any of its pieces in text.

    def _train(
        self, words: PieceWords, characters: list[str], workers: int | None
    ) -> tuple[list[str], dict[str, Any]]:
        file = self.base.file
        self._warn_of_added_tokens()
        old_scores = dict(zip(file.tokens, file.scores(), strict=False))
        # An unknown character scores a fixed amount below the lowest piece, so that must not fall.
        lowest = min(old_scores.values())
        total = int(words.table.weights @ words.table.lengths())

        scores = dict.fromkeys(characters, lowest)
        room = self.num_tokens - len(characters)
        for pieces, worth in self._best_runs(words, room, workers):
            apart = sum(old_scores.get(piece, lowest) for piece in pieces)
            scores["".join(pieces)] = max(math.log(worth / total), apart + _SCORE_MARGIN, lowest)

        appended = dict.fromkeys(file.tokens[file.model_size :], lowest) | scores
        entries = [[token, _rounded_up(score)] for token, score in appended.items()]
        # The old entries are copied as text, since the last digit of a score can break a tie.
        return list(scores), {"vocab": [*file.option("vocab", list[msgspec.Raw]), *entries]}

    def _best_runs(
        self, words: PieceWords, room: int, workers: int | None
    ) -> Sequence[tuple[list[str], int]]:
        """Runs of pieces, the best first, each with the weighted number of pieces that it saves."""
        if not room or not len(words.table):
            return []
        for size in self._sizes_to_train(room):
            found = train_wordpiece(words.table, size, self.min_frequency, workers)
            useful = {symbols: worth for symbols, worth in found.items() if worth > 0}
            runs: dict[str, tuple[list[str], int]] = {}
            for symbols, worth in useful.items():
                pieces = words.pieces_of(symbols.removeprefix(CONTINUATION))
                if self._can_add(token := "".join(pieces)):
                    runs.setdefault(token, (pieces, worth))
            if len(runs) >= room or len(useful) < size:
                break
        return list(runs.values())[:room]


def _rounded_up(score: float) -> float:
    """A score with few enough digits for every parser to read it alike."""
    return math.ceil(score * 10**_SCORE_DECIMALS) / 10**_SCORE_DECIMALS
