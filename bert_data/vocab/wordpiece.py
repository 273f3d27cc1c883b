"""Our WordPiece trainer. It minimizes the number of pieces under greedy longest match.

Every common substring is a candidate, and one pass over the words tells what adding or dropping any
of them would save. Pieces added together may serve the same words, so each round adds too many and
then drops the least useful.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from bert_data.arrays import Array
from bert_data.engine.threads import map_in_threads, usable_cores
from bert_data.tokenizers.driver.text_kernels import BLANK
from bert_data.tokenizers.unicode import from_codes, to_codes
from bert_data.tokenizers.wordpiece.plain import CONTINUATION
from bert_data.vocab.counting import WordCounts, forms_of
from bert_data.vocab.wordpiece_kernels import Substrings, find_matches, score_substrings

# Longer pieces save next to nothing, and in text without spaces there are very many.
MAX_PIECE_LENGTH = 32

# Each round's size, and its excess on top of that, as shares of the final size. Chosen on an eighth
# of the documents of English and Korean training text. More rounds gain about 0.1% at most.
_ROUNDS = (
    (1 / 16, 0.3),
    (4 / 16, 0.3),
    (9 / 16, 0.3),
    (1, 0.3),
    (1, 0.15),
    (1, 0.075),
    (1, 0.04),
    (1, 0.02),
)
_MAX_THREADS = 8

# Text without spaces has tens of millions of substrings that are as common as its rarer "words".
# Past this many for each piece wanted, a longer one must outweigh all but that many.
_SUBSTRINGS_FOR_A_PIECE = 50
_ALWAYS_LISTED = 1_500_000

_CODE_BITS = 21


def train_wordpiece(
    table: WordCounts,
    size: int,
    min_frequency: int,
    workers: int | None,
    given: Collection[str] = (),
) -> dict[str, int]:
    """Up to `size` pieces of two or more characters and their worth, the most useful first.

    Every single character is taken to be a piece already, and so are those in `given`.
    """
    search = _Search(table, size, min_frequency, workers, given)
    for share, excess in _ROUNDS:
        target, excess = int(size * share), int(size * excess)
        search.grow_to(target + excess)
        # Two pieces that can stand in for each other both look useless, so drop in two steps.
        search.shrink_to(target + excess // 2)
        search.shrink_to(target)
    return search.pieces()


class _Search:
    """The set of chosen pieces, which grows and shrinks by what each candidate saves."""

    def __init__(
        self,
        table: WordCounts,
        size: int,
        min_count: int,
        workers: int | None,
        given: Collection[str],
    ) -> None:
        lengths = table.lengths()
        self._weights = table.weights
        self._starts = np.concatenate([[0], np.cumsum(lengths + 1)])
        self._longest = int(lengths.max())
        self._threads = min(workers or usable_cores(), _MAX_THREADS)

        # Having a whole word saves a piece at least, so nothing much rarer than the words that
        # would fill the vocabulary can earn a place.
        can_be_piece = (lengths > 1) & (lengths <= MAX_PIECE_LENGTH) & (table.counts >= min_count)
        weights = np.sort(table.weights[can_be_piece])
        wanted = size + len(given)
        min_weight = weights[-wanted] if wanted <= len(weights) else 0
        self._listing = list_substrings(table, min_weight, min_count, given, wanted)
        self._tree = self._listing.tree

        # Breaks ties, above all among pieces that save nothing here but may in other text.
        self._commonest_first = np.argsort(-self._listing.weights, kind="stable")
        self._is_fixed = self._tree.length == 1
        if given:
            self._is_fixed |= [piece in given for piece in self._listing.as_pieces()]
        self._is_chosen = np.zeros_like(self._is_fixed)

    def grow_to(self, size: int) -> None:
        nodes, _ = self._best_first(self._listing.is_common & ~self._is_chosen & ~self._is_fixed)
        self._is_chosen[nodes[: size - np.count_nonzero(self._is_chosen)]] = True

    def shrink_to(self, size: int) -> None:
        nodes, _ = self._best_first(self._is_chosen)
        self._is_chosen[nodes[size:]] = False

    def pieces(self) -> dict[str, int]:
        nodes, worth = self._best_first(self._is_chosen)
        return dict(zip(self._listing.as_pieces(nodes), worth.tolist(), strict=True))

    def _best_first(self, among: Array) -> tuple[Array, Array]:
        match = np.empty_like(self._tree.parent)
        find_matches(self._tree.parent, self._is_chosen | self._is_fixed, match)
        nodes = self._commonest_first[among[self._commonest_first]]

        def worth_in(part: int) -> Array:
            first, end = (len(self._weights) * each // self._threads for each in (part, part + 1))
            cost = np.empty(self._longest + 1, np.int64)
            worth = np.zeros(len(match), np.int64)
            score_substrings(
                self._starts[first:], self._weights[first:end], self._tree, match, cost, worth
            )
            return worth[nodes]

        # Whole numbers, so the sum is the same however the words are shared out.
        worth = np.sum(list(map_in_threads(worth_in, range(self._threads), self._threads)), axis=0)
        order = np.argsort(-worth, kind="stable")
        return nodes[order], worth[order]


class Listing(NamedTuple):
    """The candidate pieces, and how common each is."""

    tree: Substrings
    is_common: Array
    weights: Array
    examples: Array  # for each substring, a position in `text` where it starts
    text: str

    def as_pieces(self, nodes: Array | slice = slice(None)) -> list[str]:
        """These substrings, as pieces."""
        places = zip(self.examples[nodes].tolist(), self.tree.length[nodes].tolist(), strict=True)
        return [
            CONTINUATION * (self.text[at - 1] != " ") + self.text[at : at + length]
            for at, length in places
        ]


class _Level(NamedTuple):
    """The substrings of one length."""

    parents: Array
    lengths: Array
    is_common: Array
    weights: Array
    examples: Array


def list_substrings(
    table: WordCounts,
    min_weight: int,
    min_count: int,
    given: Collection[str] = (),
    wanted: int | None = None,
) -> Listing:
    """List the common substrings of the words, and the pieces in `given` however rare.

    The tree grows one character at a time. A substring is never commoner than its parent, so few
    positions stay in play. If the number of pieces `wanted` is given, the tree's size is bounded.
    """
    # Each given piece becomes a word that never occurs, with `#` as the letter before a `##` piece.
    extra = "".join(f"{x.replace(CONTINUATION, '#', 1)} " for x in given if x.split() == [x])
    words = np.concatenate([table.words, to_codes(extra)])
    weights, counts = np.append(table.weights, 0), np.append(table.counts, 0)
    word_at = np.repeat(
        np.arange(len(weights), dtype=np.int32), np.append(table.lengths() + 1, len(extra))
    )

    deepest = np.zeros(len(words), np.int32)
    positions = np.flatnonzero(words != BLANK).astype(np.int32)
    keys = forms_of(words)[positions].astype(np.int64)
    levels: list[_Level] = []
    nodes = 0
    while len(positions) and len(levels) < MAX_PIECE_LENGTH:
        length = len(levels) + 1
        order = np.argsort(keys)
        positions, keys = positions[order], keys[order]
        firsts = np.flatnonzero(np.diff(keys, prepend=-1))
        sizes = np.diff(firsts, append=len(keys))
        totals = np.add.reduceat(weights[word_at[positions]], firsts)
        is_common = totals >= max(min_weight, 1)
        if min_count > 1:
            is_common &= np.add.reduceat(counts[word_at[positions]], firsts) >= min_count
        last_places = np.maximum.reduceat(positions, firsts)
        keep = is_common | (last_places >= len(table.words)) | (length == 1)

        new = np.arange(nodes, nodes + np.count_nonzero(keep), dtype=np.int32)
        parents = new if length == 1 else (keys[firsts[keep]] >> _CODE_BITS).astype(np.int32)
        lengths = np.full(len(new), length, np.uint8)
        levels.append(_Level(parents, lengths, is_common[keep], totals[keep], last_places[keep]))
        nodes += len(new)
        if wanted and nodes > (most := max(_ALWAYS_LISTED, _SUBSTRINGS_FOR_A_PIECE * wanted)):
            so_far = np.concatenate([level.weights for level in levels])
            min_weight = max(min_weight, np.partition(so_far, -most)[-most] + 1)

        positions = positions[np.repeat(keep, sizes)]
        deepest[positions] = np.repeat(new, sizes[keep])
        positions = positions[words[positions + length] != BLANK]
        keys = deepest[positions].astype(np.int64) << _CODE_BITS | words[positions + length]
    parents, lengths, is_common, totals, examples = map(np.concatenate, zip(*levels, strict=True))
    return Listing(
        Substrings(parents, lengths, deepest), is_common, totals, examples, from_codes(words)
    )
