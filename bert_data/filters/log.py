"""The log of dropped documents: `dropped.jsonl`, and the counts and examples of the summary."""

import json
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from bert_data.arrays import Array, map_array
from bert_data.engine.job import Job
from bert_data.filters.matching import find_sorted
from bert_data.io import files
from bert_data.io.files import HashedFile, NewFile
from bert_data.readers.documents import ORIGIN, with_line_ends
from bert_data.store.copying import SentenceTest
from bert_data.store.corpus import NotRead, OpenCorpus
from bert_data.store.decoding import with_unknown_tokens
from bert_data.store.source_statistics import Dropped, DroppedExample, Excerpt, Loss
from bert_data.store.view import Part, StoreView

DROPPED_FILE = "dropped.jsonl"

# `like` is the document that this one repeats, or NOBODY.
DROP = np.dtype([("document", np.int64), ("like", np.int64), ("cause", np.int64)])
NOBODY = -1

_EXCERPT_CHARACTERS = 400
_SENTENCES_SHOWN = 100
_LINES_AT_ONCE = 1 << 16


class Cause(NamedTuple):
    """Why a document is dropped."""

    reason: str  # the name that users count by
    explanation: str  # follows "this document"
    option: str  # that asked for it
    locate: Callable[[Array], int] | None = None  # finds the offending part in a document's UTF-8


LANGUAGE = Cause("language", "is in another language", "--keep-language")


def new_drops(documents: Array, cause: Array | int = 1, like: Array | int = NOBODY) -> Array:
    drops = np.empty(len(documents), DROP)
    drops["document"] = documents
    drops["like"] = like
    drops["cause"] = cause
    return drops


def drops_by_cause(part: Part, causes: Array) -> Array:
    """The drops of a part's chosen documents, given each document's cause, or 0 if it stays."""
    places = np.flatnonzero(causes * part.is_chosen())
    return new_drops(part.first + places, causes[places])


def drops_by_file(causes: Sequence[HashedFile], part: Part) -> Array:
    """Like `drops_by_cause`, given a file for each part that has a byte for each document."""
    return drops_by_cause(part, np.fromfile(causes[part.index].path, np.uint8))


def join_drops(of_parts: Sequence[HashedFile], path: Path) -> HashedFile:
    """Write all drops in order, each `like` the first of its group, which is the one that stays."""
    # Only a column of its own can be searched in place.
    numbers_path = path.with_suffix(".numbers")
    with path.open("wb", buffering=0) as file, numbers_path.open("wb", buffering=0) as numbers:
        for each in of_parts:
            drops = np.fromfile(each.path, DROP)
            _follow(drops, map_array(numbers_path, "int64"), map_array(path, DROP))
            while _follow(drops, drops["document"].copy(), drops.copy()):
                pass
            drops.tofile(file)
            drops["document"].tofile(numbers)
    numbers_path.unlink()
    return HashedFile(path, files.describe(str(path)).xxh3)


def _follow(drops: Array, numbers: Array, others: Array) -> bool:
    """Where a drop's `like` is among the others, follow it to their `like`. True if any was."""
    found, places = find_sorted(drops["like"], numbers)
    further = others["like"][places]
    drops["like"][found[further != NOBODY]] = further[further != NOBODY]
    return bool((further != NOBODY).any())


@dataclass(frozen=True)
class DropLog:
    """The documents that were dropped as they were read, and then all drops from a view."""

    other_languages: Sequence[NotRead]
    view: StoreView
    drops: HashedFile
    causes: Sequence[Cause]
    source_names: Sequence[str]
    file_names: Sequence[str]

    @classmethod
    def of(
        cls, corpus: OpenCorpus, view: StoreView, drops: HashedFile, causes: Sequence[Cause]
    ) -> Self:
        return cls(
            corpus.other_languages, view, drops, causes, corpus.source_names, corpus.file_names
        )

    def write(self, name: str, file: NewFile) -> None:
        """Write `dropped.jsonl`."""
        sources, paths = ([*map(_as_json, it)] for it in (self.source_names, self.file_names))
        reasons = [_as_json(cause.reason) for cause in (*self.causes, LANGUAGE)]
        for origins, drops in self._batches():
            likes = self.view.origins(drops["like"].clip(min=0)).tolist()
            lines = []
            for (_, like, cause), (source, path, line), (_, like_path, like_line) in zip(
                drops.tolist(), origins.tolist(), likes, strict=True
            ):
                entry = f'"source": {sources[source]}, "file": {paths[path]}, "line": {line}, '
                entry += f'"reason": {reasons[cause]}'
                if like != NOBODY:
                    entry += f', "like": {{"file": {paths[like_path]}, "line": {like_line}}}'
                lines.append(f"{{{entry}}}\n")
            file.write("".join(lines).encode(errors="backslashreplace"))

    def _batches(self) -> Iterator[tuple[Array, Array]]:
        """The origins of some documents, and their drops."""
        for each in self.other_languages:
            for origins in _in_batches(map_array(each.documents.origins.path, ORIGIN)):
                origins = origins.copy()
                origins["source"] = each.source
                origins["file"] += each.first_file
                yield origins, new_drops(np.full(len(origins), NOBODY), len(self.causes))
        for drops in _in_batches(map_array(self.drops.path, DROP)):
            yield self.view.origins(drops["document"]), drops

    def count(self, job: Job, dropped: Sequence[Dropped]) -> None:
        """Add what each source has lost, with examples."""
        for each in (it for it in self.other_languages if it.amount.documents):
            loss = Loss(documents=each.amount.documents, bytes=each.amount.bytes)
            examples = [DroppedExample(*LANGUAGE[:2], it) for it in each.documents.examples]
            dropped[each.source].add(Dropped({LANGUAGE.reason: loss}, examples))
        parts = self.view.parts if self.drops.path.stat().st_size else []
        results = job.run("Counting drops", partial(DropLog._count_part, self), parts)
        for part, losses in zip(parts, results, strict=True):
            dropped[part.source].add(losses)

    def _count_part(self, part: Part, path: Path) -> Dropped:
        drops, dropped = map_array(self.drops.path, DROP), Dropped()
        bounds = part.first, part.first + len(part.documents)
        drops = drops[slice(*(bisect_left(drops["document"], bound) for bound in bounds))]
        lengths, sizes = part.lengths(), np.diff(part.open_text().token_bounds(part.documents))
        for number in np.unique(drops["cause"]):
            some, cause = drops[drops["cause"] == number], self.causes[number]
            places = some["document"] - part.first
            tokens, size = int(lengths[places].sum()), int(sizes[places].sum())
            dropped.count(cause.reason, Loss(len(some), tokens, bytes=size))
            for document, like, _ in some[: dropped.examples_wanted(cause.explanation)].tolist():
                kept = None if like == NOBODY else self._excerpt(like)
                excerpt = self._excerpt(document, cause.locate)
                dropped.examples.append(DroppedExample(*cause[:2], excerpt, kept))
        return dropped

    def _excerpt(self, document: int, locate: Callable[[Array], int] | None = None) -> Excerpt:
        [(_, file, line)] = self.view.origins(np.array([document])).tolist()
        [text] = self.view.texts(np.array([document]))
        start = locate(text) if locate else 0
        return Excerpt(self.file_names[file], line, ("…" if start else "") + _shown(text[start:]))


def count_sentences(reason: str, is_removed: SentenceTest, part: Part, path: Path) -> Dropped:
    """Count the sentences that are taken out of a part's documents."""
    text, dropped = part.open_text(), Dropped()
    places, bounds = np.flatnonzero(is_removed(part)), text.sentence_starts(part.documents)
    if len(places):
        tokens = int(part.open().sentence_lengths(part.documents)[places].sum())
        size = int(np.diff(bounds)[places].sum())
        dropped.count(reason, Loss(tokens=tokens, sentences=len(places), bytes=size))
    first_few = places[:_SENTENCES_SHOWN]
    dropped.add_boilerplate(_shown(text.ids[bounds[at] : bounds[at + 1]]) for at in first_few)
    return dropped


def _in_batches(rows: Array) -> Iterator[Array]:
    return (rows[start : start + _LINES_AT_ONCE] for start in range(0, len(rows), _LINES_AT_ONCE))


def _shown(text: Array) -> str:
    """The start of some UTF-8, on one line."""
    start = with_line_ends(text[: 8 * _EXCERPT_CHARACTERS].tobytes())
    shown = " ".join(with_unknown_tokens(start.decode(errors="ignore")).split())
    is_cut = len(shown) > _EXCERPT_CHARACTERS or len(text) > len(start)
    return shown[:_EXCERPT_CHARACTERS] + ("…" if is_cut else "")


def _as_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
