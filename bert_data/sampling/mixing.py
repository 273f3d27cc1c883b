"""Mixing sources: decides how many copies of each document one pass over a split has."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from bert_data.arrays import Array
from bert_data.engine.job import Job
from bert_data.io.files import HashedFile
from bert_data.native.hashing import hash_slices
from bert_data.native.keyed_random import purpose_key
from bert_data.store.view import Chosen, Part, StoreView

_BUCKET_BITS = 16


class DocumentGroup(NamedTuple):
    """Consecutive documents of one source that have the same number of copies."""

    source: int
    documents: range  # counted over the documents of the mix
    copies: int = 1


@dataclass(frozen=True)
class Mix:
    """A view, and the number of copies of each of its parts.

    For a fraction of a pass, a source's parts are listed twice: first with the sampled documents,
    which have one copy more, and then with the others.
    """

    view: StoreView
    copies: Sequence[int]

    @classmethod
    def once(cls, view: StoreView) -> Self:
        return cls(view, [1] * len(view.parts))

    def tokens(self, source: int | None = None) -> int:
        """The tokens in one pass: of all sources, or of one."""
        pairs = zip(self.view.parts, self.copies, strict=True)
        return sum(n * part.size.tokens for part, n in pairs if source in (None, part.source))

    def groups(self) -> list[DocumentGroup]:
        sizes: Counter[tuple[int, int]] = Counter()
        for part, copies in zip(self.view.parts, self.copies, strict=True):
            sizes[part.source, copies] += part.size.documents
        groups = []
        first = 0
        for (source, copies), documents in (+sizes).items():
            groups.append(DocumentGroup(source, range(first, first + documents), copies))
            first += documents
        return groups


def mix_sources(job: Job, train: StoreView, passes: Mapping[str, float], seed: int) -> Mix:
    """Mix the `train` split of a corpus. `passes` has the number of passes over each source."""
    firsts = accumulate((part.size.documents for part in train.parts), initial=0)
    candidates = list(map(_Candidates, train.parts, firsts))
    parts: list[Part] = []
    copies: list[int] = []
    for source, (name, count) in enumerate(passes.items()):
        view = train.of_source(source)
        views = {int(count): view}
        if count % 1:
            sample = Subsample(
                int(purpose_key(seed, "mix", name)), round(count % 1 * view.size.tokens)
            )
            sampled, others = sample.split(
                job, [it for it in candidates if it.part.source == source]
            )
            views = {int(count) + 1: sampled, int(count): others}
        for times in filter(None, views):
            parts += views[times].parts
            copies += [times] * len(views[times].parts)
    return Mix(StoreView(parts), copies)


@dataclass(frozen=True)
class Subsample:
    """Chooses documents at random up to a quota of tokens, in fixed memory.

    Each document is hashed to one of a fixed number of buckets, and those are taken whole.
    """

    key: int
    quota: int

    def split(self, job: Job, parts: Sequence[_Candidates]) -> tuple[StoreView, StoreView]:
        """The sampled documents, and the others."""
        [is_taken] = job.run("Sampling documents", partial(Subsample._take_buckets, self), [parts])
        results = job.run("Marking the sample", partial(Subsample._mark, self, is_taken), parts)
        view = StoreView([each.part for each in parts])
        return view.narrowed(it[0] for it in results), view.narrowed(it[1] for it in results)

    def _buckets(self, candidates: _Candidates) -> Array:
        numbers = candidates.first + np.cumsum(candidates.part.is_chosen()) - 1
        pairs = np.full((len(numbers), 2), self.key, np.uint64)
        pairs[:, 1] = numbers
        hashes = hash_slices(pairs.ravel(), np.arange(0, pairs.size + 1, 2))
        return (hashes >> np.uint64(64 - _BUCKET_BITS)).astype(np.int64)

    def _take_buckets(self, parts: Sequence[_Candidates], path: Path) -> HashedFile:
        """Choose buckets, at least one, to come close to the quota. Writes a flag for each."""
        tokens = np.zeros(1 << _BUCKET_BITS, np.int64)
        for each in parts:
            np.add.at(tokens, self._buckets(each), each.part.lengths() * each.part.is_chosen())
        is_taken = np.zeros(len(tokens), bool)
        room = self.quota
        for bucket in np.flatnonzero(tokens):
            if tokens[bucket] <= room:
                is_taken[bucket] = True
                room -= tokens[bucket]
        left = np.flatnonzero((tokens > 0) & ~is_taken)
        if len(left):
            smallest = left[tokens[left].argmin()]
            is_taken[smallest] = tokens[smallest] < 2 * room or not is_taken.any()
        return HashedFile.write(path, is_taken.view(np.uint8))

    def _mark(
        self, is_taken: HashedFile, candidates: _Candidates, path: Path
    ) -> tuple[Chosen, Chosen]:
        is_sampled = np.fromfile(is_taken.path, bool)[self._buckets(candidates)]
        return candidates.part.select_both(is_sampled, path)


class _Candidates(NamedTuple):
    """A part of `train`, and the number of chosen documents before it."""

    part: Part
    first: int
