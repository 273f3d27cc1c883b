"""Looks up where instances came from, in the origins files beside their shards."""

import io
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, NamedTuple

import numpy as np

from bert_data.arrays import Array, load_array
from bert_data.errors import BertDataError, UsageError, reading, suggest
from bert_data.io import files
from bert_data.shards.origins import DOCUMENT, SEQUENCES, as_sequences, documents_name, spans_name
from bert_data.shards.shard_format import folder_and_name
from bert_data.shards.shard_set import ShardSet


class Origin(NamedTuple):
    """Where a document starts."""

    source: str
    file: str
    line: int  # or row, from 1

    def __str__(self) -> str:
        return f"{self.source}, {self.file}:{self.line}"


class OriginFinder:
    """Finds the origins of one split's instances."""

    def __init__(self, shard_set: ShardSet) -> None:
        self._shard_set = shard_set
        self._split = shard_set.split or ""
        self._records = {}
        self._sources = [source.name for source in shard_set.sources]
        self._file_names: list[str] = []
        self._last_spans = -1, np.zeros(0, SEQUENCES)
        if manifest := shard_set.manifest:
            self._records = {file.name: file for file in manifest.results.files}
            self._file_names = manifest.results.text_files or manifest.spec.input_paths

    def origins_of(self, index: int) -> list[Origin]:
        """The origin of each document in an instance. Empty if there are no origins files."""
        if not self._sources:
            return []
        shard = bisect_right(self._shard_set.starts, index) - 1
        if not self._has_files(shard):
            return []
        spans = self._spans(shard)
        number = index - self._shard_set.starts[shard]
        own = spans[slice(*(bisect_left(spans["instance"], number + n) for n in (0, 1)))]
        with self._documents() as table:
            return [
                self._origin(table[number])
                for _, start, length in own.tolist()
                if length
                for number in range(
                    table.document_at(start), table.document_at(start + length - 1) + 1
                )
            ]

    def token_range_of(self, source: str) -> range:
        """The range of the split's tokens that come from a source."""
        if not self._has_files(0):
            raise BertDataError(
                f"{self._shard_set.name}: has no origins files in a manifest, so no sources",
                "name the whole output folder, or write it again with --overwrite",
            )
        if source not in self._sources:
            fix = suggest(source, self._sources)
            raise UsageError(f"{self._shard_set.name}: has no source {source!r}", fix)
        number = self._sources.index(source)
        with self._documents() as table:
            bounds = (bisect_left(table, number + n, key=lambda it: it["source"]) for n in (0, 1))
            return range(*(table[n]["start"] if n < len(table) else 1 << 62 for n in bounds))

    def start_within(self, indices: Array, tokens: range) -> Array:
        """Whether each of these instances, or a sequence packed in it, starts in a range."""
        firsts = self._shard_set.starts
        shards = np.searchsorted(firsts, indices, side="right") - 1
        found = np.empty(len(indices), bool)
        for shard in np.unique(shards).tolist():
            numbers = indices[shards == shard] - firsts[shard]
            spans = self._spans(shard)
            ends = numbers.min(), numbers.max() + 1
            spans = spans[slice(*(bisect_left(spans["instance"], end) for end in ends))]
            if not self._shard_set.layout.is_packed:
                spans = spans[::2]  # only A
            is_within = (spans["start"] >= tokens.start) & (spans["start"] < tokens.stop)
            found[shards == shard] = np.isin(numbers, spans["instance"][is_within])
        return found

    def _has_files(self, shard: int) -> bool:
        return bool(self._sources) and all(
            name in self._records and files.exists(self._path(name))
            for name in (documents_name(self._split), spans_name(self._split, shard))
        )

    def _origin(self, document: np.void) -> Origin:
        _, source, file, line = document.tolist()
        if source >= len(self._sources) or file >= len(self._file_names):
            raise self._damaged(documents_name(self._split))
        return Origin(self._sources[source], self._file_names[file], line)

    def _spans(self, shard: int) -> Array:
        last_shard, spans = self._last_spans
        if last_shard != shard:
            name = spans_name(self._split, shard)
            with reading(self._path(name)):
                content = files.read_bytes(self._path(name))
            if files.hash_of(content) != self._records[name].xxh3:
                raise self._damaged(name)
            spans = as_sequences(load_array(io.BytesIO(content)))
            self._last_spans = shard, spans
        return spans

    @contextmanager
    def _documents(self) -> Iterator[_DocumentTable]:
        name = documents_name(self._split)
        path, size = self._path(name), self._records[name].bytes
        assert self._shard_set.split_counts
        with reading(path), files.open_binary(path, seeks=True) as file:
            if files.size(path) != size:
                raise self._damaged(name)
            yield _DocumentTable(file, size, self._shard_set.split_counts.documents)

    def _path(self, name: str) -> str:
        return files.join(folder_and_name(self._shard_set.shards[0].path)[0], name)

    def _damaged(self, name: str) -> BertDataError:
        return BertDataError(
            f"{self._path(name)}: does not match the manifest",
            "run the command that wrote the folder again, which repairs it",
        )


class _DocumentTable:
    """A split's list of documents. It may be large and at a URL, so it is read a row at a time."""

    def __init__(self, file: BinaryIO, size: int, length: int) -> None:
        self._file = file
        self._start = size - length * DOCUMENT.itemsize
        self._length = length

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, number: int) -> np.void:
        self._file.seek(self._start + number * DOCUMENT.itemsize)
        return np.frombuffer(self._file.read(DOCUMENT.itemsize), DOCUMENT)[0]

    def document_at(self, token: int) -> int:
        """The number of the document that this token is in."""
        return bisect_right(self, token, key=lambda document: document["start"]) - 1
