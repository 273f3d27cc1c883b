"""A view: documents chosen from one token store or several, with no ids copied.

Joining stores, cleaning, holding out and mixing each make a view from the one before. A view is a
list of parts, and narrowing it gives each part a mask. A document keeps its number throughout.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from bert_data.arrays import Array
from bert_data.engine.job import Job
from bert_data.io.files import HashedFile, StrPath
from bert_data.readers.documents import ORIGIN, with_line_ends
from bert_data.store.token_store import StoredText, TokenStore, tokens_for_a_task


class Size(NamedTuple):
    documents: int = 0
    tokens: int = 0


class Chosen(NamedTuple):
    """The documents of a part that a task chose."""

    mask: HashedFile
    size: Size


class Segment(NamedTuple):
    """The documents that a store has of one source, and how a view numbers their origins."""

    store: TokenStore
    documents: range
    source: int
    first_file: int = 0  # is added to the store's numbers of files
    text: TokenStore | None = None  # the store of its text, if filters are to run

    def of_text(self) -> Segment:
        assert self.text
        return self._replace(store=self.text)

    def renumber(self, origins: Array) -> Array:
        """Some of the store's origins, as the view numbers their source and files."""
        origins = origins.copy()
        origins["source"] = self.source
        origins["file"] += self.first_file
        return origins


@dataclass(frozen=True)
class Part:
    """Consecutive documents of one source, few enough for a task, and which of them are chosen."""

    segment: Segment
    documents: range  # by their numbers in the segment's store
    index: int  # among the view's parts
    first: int  # the view's number for the first document
    size: Size  # of what is chosen
    mask: HashedFile | None = None

    @property
    def source(self) -> int:
        return self.segment.source

    def open(self) -> StoredText:
        return self.segment.store.open()

    def open_text(self) -> StoredText:
        """The same documents and sentences, with the bytes of their text as ids."""
        assert self.segment.text
        return self.segment.text.open()

    def texts(self) -> Iterator[str]:
        """The text of each document, chosen or not, with a line feed after each sentence."""
        text = self.open_text()
        for start, stop in pairwise(text.token_bounds(self.documents).tolist()):
            yield with_line_ends(text.ids[start:stop].tobytes()).decode(errors="replace")

    def text_hashes(self) -> Array:
        return self.segment.store.array("text_hashes")[self.documents.start : self.documents.stop]

    def is_chosen(self) -> Array:
        if self.mask:
            return np.fromfile(self.mask.path, bool)
        return np.ones(len(self.documents), bool)

    def numbers(self) -> Array:
        """The view's numbers for the chosen documents."""
        return self.first + np.flatnonzero(self.is_chosen())

    def lengths(self) -> Array:
        """The tokens in each document, chosen or not."""
        return np.diff(self.open().token_bounds(self.documents))

    def select(self, keep: Array, path: StrPath) -> Chosen:
        """Write a mask of the chosen documents for which `keep` is true."""
        keep = keep & self.is_chosen()
        size = Size(int(keep.sum()), int(self.lengths()[keep].sum()))
        return Chosen(HashedFile.write(path, keep.view(np.uint8)), size)

    def select_both(self, passes: Array, path: StrPath) -> tuple[Chosen, Chosen]:
        """Write masks of the documents that pass a test, and of the others."""
        return self.select(passes, f"{path}.passed"), self.select(~passes, f"{path}.others")

    def measured(self) -> Self:
        """A copy whose size is counted anew, for when its store or its mask was replaced."""
        is_chosen = self.is_chosen()
        return replace(self, size=Size(int(is_chosen.sum()), int(self.lengths()[is_chosen].sum())))

    def narrowed(self, chosen: Chosen) -> Self:
        if chosen.size == self.size:
            return self
        return replace(self, mask=chosen.mask, size=chosen.size)


@dataclass(frozen=True)
class StoreView:
    parts: Sequence[Part]  # in the order of their sources

    @classmethod
    def of_segments(cls, segments: Sequence[Segment]) -> Self:
        texts = [segment.store.open() for segment in segments]
        pairs = list(zip(segments, texts, strict=True))
        tokens = tokens_for_a_task(sum(len(text.tokens_of(it.documents)) for it, text in pairs))
        parts: list[Part] = []
        first = 0
        for segment, text in pairs:
            for some in text.cut_by_tokens(segment.documents, tokens):
                size = Size(len(some), len(text.tokens_of(some)))
                parts.append(Part(segment, some, len(parts), first, size))
                first += len(some)
        return cls(parts)

    @classmethod
    def of_store(cls, store: TokenStore) -> Self:
        return cls.of_segments(_segments_of(store))

    @property
    def size(self) -> Size:
        sizes = [part.size for part in self.parts]
        return Size(sum(it.documents for it in sizes), sum(it.tokens for it in sizes))

    def of_source(self, source: int) -> StoreView:
        return StoreView([part for part in self.parts if part.source == source])

    def of_text(self) -> StoreView:
        """The same documents in the stores of their text."""
        return StoreView(
            [replace(it, segment=it.segment.of_text()).measured() for it in self.parts]
        )

    def unmasked(self) -> StoreView:
        return StoreView([replace(part, mask=None).measured() for part in self.parts])

    def moved_to(self, store: TokenStore, text: TokenStore) -> StoreView:
        """The same parts of a store that has all their documents, chosen or not."""
        segments = {it.source: it._replace(text=text) for it in _segments_of(store)}
        parts = []
        for part in self.parts:
            documents = range(part.first, part.first + len(part.documents))
            parts.append(replace(part, segment=segments[part.source], documents=documents))
        return StoreView([part.measured() for part in parts])

    def split(
        self, job: Job, name: str, test: Callable[[Part], Array]
    ) -> tuple[StoreView, StoreView]:
        """The documents that pass a test, and the others. `name` is for the progress bar."""
        results = job.run(name, partial(_split_part, test), self.parts)
        return self.narrowed(it[0] for it in results), self.narrowed(it[1] for it in results)

    def narrowed(self, chosen: Iterable[Chosen]) -> StoreView:
        return StoreView(list(map(Part.narrowed, self.parts, chosen)))

    def origins(self, numbers: Array) -> Array:
        """The origin of each of these documents."""
        origins = np.empty(len(numbers), ORIGIN)
        for segment, places, in_store in self._locate(numbers):
            origins[places] = segment.renumber(segment.store.array("origins")[in_store])
        return origins

    def text_hashes(self, numbers: Array) -> Array:
        hashes = np.empty(len(numbers), np.uint64)
        for segment, places, in_store in self._locate(numbers):
            hashes[places] = segment.store.array("text_hashes")[in_store]
        return hashes

    def texts(self, numbers: Array) -> list[Array]:
        """The UTF-8 of each of these documents. It stays on disk."""
        found: dict[int, Array] = {}
        for segment, places, in_store in self._locate(numbers):
            text = segment.of_text().store.open()
            bounds = text.sentence_offsets[text.document_offsets[in_store[:, None] + [0, 1]]]
            for place, (start, stop) in zip(places.tolist(), bounds.tolist(), strict=True):
                found[place] = text.ids[start:stop]
        return [found[place] for place in range(len(numbers))]

    def sample(self, count: int) -> tuple[Array, Array]:
        """About that many ids, spread evenly over the chosen documents, and their documents."""
        step = 1 + self.size.tokens // count
        ids, numbers = [np.zeros(0, np.int32)], [np.zeros(0, np.int64)]
        for part in self.parts:
            text = part.open()
            bounds = text.token_bounds(part.documents)
            places = np.arange(bounds[0], bounds[-1], step)
            documents = np.searchsorted(bounds, places, side="right") - 1
            is_chosen = part.is_chosen()[documents]
            ids.append(text.ids[places[is_chosen]])
            numbers.append(part.first + documents[is_chosen])
        return np.concatenate(ids), np.concatenate(numbers)

    def whole_store(self) -> TokenStore | None:
        """The store that holds exactly these documents, with these origins, if there is one."""
        if not self.parts or any(it.mask or it.index != n for n, it in enumerate(self.parts)):
            return None
        store = self.parts[0].segment.store
        segments = [segment._replace(text=None) for segment in self._segments.values()]
        return store if segments == _segments_of(store) else None

    @cached_property
    def _segments(self) -> dict[int, Segment]:
        """Each segment, by the view's number for its first document."""
        starting = (it for it in self.parts if it.documents.start == it.segment.documents.start)
        return {part.first: part.segment for part in starting}

    def _locate(self, numbers: Array) -> Iterator[tuple[Segment, Array, Array]]:
        """Each segment that has some of the documents: their places, and its store's numbers."""
        firsts = np.array(list(self._segments))
        first_of = firsts[np.searchsorted(firsts, numbers, side="right") - 1]
        for first in np.unique(first_of).tolist():
            segment, places = self._segments[first], np.flatnonzero(first_of == first)
            yield segment, places, numbers[places] - first + segment.documents.start


def _segments_of(store: TokenStore) -> list[Segment]:
    by_source = store.open().documents_by_source()
    return [Segment(store, documents, source) for source, documents in by_source.items()]


def _split_part(test: Callable[[Part], Array], part: Part, path: Path) -> tuple[Chosen, Chosen]:
    return part.select_both(test(part), path)
