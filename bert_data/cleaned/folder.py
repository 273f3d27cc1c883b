"""The files of a cleaned folder: which pieces go into which, and what describes them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import msgspec

from bert_data.cleaned import shapes
from bert_data.cleaned.card import DEFAULT_CONFIG, Config, dataset_card
from bert_data.cleaned.formats import FORMATS, Piece, common_shape
from bert_data.cleaned.picking import SourceRows
from bert_data.cleaned.rows import SPLITS
from bert_data.cleaned.shapes import Shape
from bert_data.engine.publishing import FileGroup, FileWriter
from bert_data.errors import UsageError
from bert_data.filters.log import DROPPED_FILE
from bert_data.io.files import NewFile
from bert_data.io.names import (
    CLEAN_MANIFEST_FILE,
    DATASET_CARD_FILE,
    SENTENCE_ENDS_FILE,
)
from bert_data.readers.finding.cleaned_folder import DataFile

FILE_BYTES = 128 << 20  # before any compression

# What every filesystem, a glob and `datasets` all take as it is.
_FOLDER_NAME = re.compile(r"\w([\w .+-]{0,58}[\w+-])?")


def check_source_names(names: Sequence[str]) -> None:
    """Raise if there are several sources, and one cannot have a folder of its name."""
    ours = CLEAN_MANIFEST_FILE, DATASET_CARD_FILE, DROPPED_FILE, SENTENCE_ENDS_FILE
    taken = set(map(str.casefold, ours))
    for name in names if len(names) > 1 else ():
        if not _FOLDER_NAME.fullmatch(name) or name.casefold() in taken:
            raise UsageError(
                f"source {name}: cannot have a folder of its name",
                "use up to 60 letters, digits, - and _, and names that differ in more than case",
            )
        taken.add(name.casefold())


class _Content(NamedTuple):
    """What a data file is made of."""

    subject: str  # for messages
    schema: str | None
    pieces: list[Piece]


class FolderPlan:
    """The files to write. Making one raises if the format cannot hold the rows."""

    def __init__(
        self, format: str, sources: Mapping[str, SourceRows], subjects: Sequence[str]
    ) -> None:
        self.data_files: list[DataFile] = []
        self._format = format
        self._sources = {name: rows for name, rows in sources.items() if rows.pieces}
        self._folders = {name: f"{name}/" if len(sources) > 1 else "" for name in sources}
        self._contents: dict[str, _Content] = {}
        for (name, rows), subject in zip(sources.items(), subjects, strict=True):
            schema = FORMATS[format].common_schema(subject, rows.pieces) if rows.pieces else None
            for split in SPLITS:
                groups = list(_grouped([it for it in rows.pieces if it.split == split]))
                for number, pieces in enumerate(groups):
                    file = f"{self._folders[name]}{split}-{number:05}-of-{len(groups):05}.{format}"
                    documents = sum(piece.rows for piece in pieces)
                    self.data_files.append(
                        DataFile(file, name, split, documents, *_layout(pieces[0]))
                    )
                    self._contents[file] = _Content(subject, schema, pieces)

    def file_group(self, side_files: Mapping[str, FileWriter]) -> FileGroup[None]:
        write = _DataWriter(self._format, self._contents)
        return FileGroup("Writing", list(self._contents), write, side_files)

    def small_files(self) -> dict[str, bytes]:
        ends: dict[str, list[int]] = {}
        for rows in self._sources.values():
            ends |= rows.sentence_ends
        return self._cards() | ({SENTENCE_ENDS_FILE: msgspec.json.encode(ends)} if ends else {})

    def _cards(self) -> dict[str, bytes]:
        """A card for the whole, with a config for each of several sources; and one for each."""
        if not any(self._folders.values()):
            return {
                DATASET_CARD_FILE: dataset_card({DEFAULT_CONFIG: self._config([*self._sources])})
            }
        configs = {name: self._config([name]) for name in self._sources}
        whole = self._config([*self._sources])
        if len({content.schema for content in self._contents.values()}) == 1:
            configs = {DEFAULT_CONFIG: whole} | configs
        elif shapes.is_plain(shape := self._shape([*self._sources])):
            # Parquet files whose columns differ are joined only by features that fit them all.
            configs = {DEFAULT_CONFIG: whole._replace(features=shape)} | configs
        cards = {DATASET_CARD_FILE: dataset_card(configs)}
        for name in self._sources:
            own = {DEFAULT_CONFIG: self._config([name], is_within=True)}
            cards[f"{name}/{DATASET_CARD_FILE}"] = dataset_card(own)
        return cards

    def _config(self, names: Sequence[str], is_within: bool = False) -> Config:
        patterns: dict[str, list[str]] = {split: [] for split in SPLITS}
        for (name, split), same in groupby(self.data_files, lambda it: (it.source, it.split)):
            if name in names:
                folder = "" if is_within else self._folders[name]
                patterns[split].append(f"{folder}{split}-*-of-{len([*same]):05}.{self._format}")
        filled = {split: paths for split, paths in patterns.items() if paths}
        has_schema = any(content.schema for content in self._contents.values())
        return Config(filled, None if has_schema else self._shape(names))

    def _shape(self, names: Sequence[str]) -> Shape:
        return common_shape(piece for name in names for piece in self._sources[name].pieces)


def _layout(piece: Piece) -> tuple[tuple[str, ...], bool]:
    return piece.text_key, piece.lines_are_sentences


def _grouped(pieces: Sequence[Piece]) -> Iterator[list[Piece]]:
    """The pieces of each file. One has only rows that are read alike."""
    for _, alike in groupby(pieces, _layout):
        group: list[Piece] = []
        size = 0
        for piece in alike:
            if group and size + piece.bytes > FILE_BYTES:
                yield group
                group, size = [], 0
            group.append(piece)
            size += piece.bytes
        yield group


@dataclass(frozen=True)
class _DataWriter:
    format: str
    contents: dict[str, _Content]

    def __call__(self, name: str, file: NewFile) -> None:
        FORMATS[self.format].write(*self.contents[name], file)
