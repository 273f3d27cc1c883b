"""A window's plan: its rows in shuffled order, each a list of sequences, which are spans."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bert_data.arrays import Array
from bert_data.native.keyed_random import key_of
from bert_data.sampling.rows import ROW, A
from bert_data.sampling.stream.stores import Spans, Stores, ranges


@dataclass(frozen=True)
class RowPlan:
    sequences: Array  # of ROW, whose starts are addresses. Unpacked, each is a row.
    sizes: Array  # the number of sequences in each row

    @classmethod
    def of_sequences(cls, sequences: Array) -> Self:
        return cls(sequences, np.ones(len(sequences), np.int64))

    @classmethod
    def of_spans(cls, spans: Spans, sizes: Array) -> Self:
        sequences = np.zeros(len(spans.starts), ROW)
        sequences["starts"] = spans.starts[:, None]
        sequences["lengths"][:, A] = spans.lengths
        return cls(sequences, sizes)

    @classmethod
    def joined(cls, plans: list[RowPlan]) -> Self:
        sequences, sizes = [it.sequences for it in plans], [it.sizes for it in plans]
        return cls(np.concatenate(sequences), np.concatenate(sizes))

    @property
    def rows(self) -> int:
        return len(self.sizes)

    @cached_property
    def firsts(self) -> Array:
        """Each row's first sequence."""
        return np.cumsum(self.sizes) - self.sizes

    def tokens(self) -> Array:
        """The tokens of text in each row."""
        return np.add.reduceat(self.sequences["lengths"].sum(axis=1), self.firsts)

    def spans(self) -> Spans:
        """All that are not empty, in the order of the rows."""
        starts, lengths = self.sequences["starts"].ravel(), self.sequences["lengths"].ravel()
        return Spans(starts[lengths > 0], (starts + lengths)[lengths > 0])

    def take(self, rows: Array) -> RowPlan:
        firsts, sizes = self.firsts[rows], self.sizes[rows]
        return RowPlan(self.sequences.take(ranges(firsts, firsts + sizes)), sizes)

    def shuffled(self, purpose: np.uint64) -> RowPlan:
        return self.take(random_order(purpose, self.rows))

    def without_emptiest(self, count: int) -> RowPlan:
        return self.take(np.sort(np.argsort(self.tokens(), kind="stable")[count:]))

    def with_fullest_halved(self, count: int, stores: Stores) -> RowPlan:
        """Make two rows of each of up to `count`: between their sequences, or else at a word."""
        tokens = self.tokens()
        chosen = np.argsort(-tokens, kind="stable")[:count]
        chosen = np.sort(chosen[tokens[chosen] > 1])

        # First cut each lone sequence in two.
        lone = chosen[self.sizes[chosen] == 1]
        places = self.firsts[lone]
        heads, tails = self.sequences[places], self.sequences[places]
        starts, lengths = heads["starts"][:, A], heads["lengths"][:, A].copy()
        cuts = stores.next_word_starts(starts + lengths // 2) - starts
        cuts = np.where(cuts < lengths, cuts, lengths // 2)
        heads["lengths"][:, A], tails["lengths"][:, A] = cuts, lengths - cuts
        tails["starts"] += cuts[:, None]
        sequences, sizes = self.sequences.copy(), self.sizes.copy()
        sequences[places], sizes[lone] = heads, 2
        sequences = np.insert(sequences, places + 1, tails)

        halves = sizes[chosen] // 2
        sizes[chosen] -= halves
        return RowPlan(sequences, np.insert(sizes, chosen + 1, halves))


def random_keys(purpose: np.uint64, count: int) -> Array:
    return key_of(purpose, np.arange(count, dtype=np.uint64))  # type: ignore[arg-type]


def random_order(purpose: np.uint64, count: int) -> Array:
    return np.argsort(random_keys(purpose, count))
