"""The second pass over a source: picking the rows that stay, and saving them in pieces.

The first pass left a store with the origin of each document, and a fate for each. This runs in
helper processes, so it reads the store's arrays by itself, and imports no Numba.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from bert_data.arrays import Array, map_array, windows
from bert_data.cleaned.formats import FORMATS, JsonLines, Piece
from bert_data.cleaned.scrubbing import unusual_sentence_ends, with_only
from bert_data.config.settings import CorpusSettings, is_table
from bert_data.engine.helpers import in_helper
from bert_data.errors import BertDataError
from bert_data.io.files import HashedFile
from bert_data.readers.decoding import MAX_LINE_BYTES
from bert_data.readers.documents import ORIGIN, Document
from bert_data.readers.finding.cleaned_folder import Split
from bert_data.readers.formats.rows import text_places
from bert_data.readers.input_files import InputFile
from bert_data.readers.input_format import input_format
from bert_data.readers.line_converter import needs_splitting
from bert_data.readers.rereading import FilePart

if TYPE_CHECKING:
    from bert_data.cleaned.record_redaction import RecordRedactor

SPLITS: tuple[Split, ...] = ("train", "eval")
# The bits of a document's fate. One that is dropped has none.
TRAIN, EVAL, LOST_SENTENCES = 1, 2, 4

_PIECE_CHARACTERS, _PIECE_ROWS = 4 << 20, 1 << 14
_SMALLEST_SAMPLE = 16


@dataclass(frozen=True)
class StoredSentences:
    """The arrays of a store of text, from one of its documents on."""

    text: HashedFile
    sentence_offsets: HashedFile
    document_offsets: HashedFile
    first: int

    def open(self) -> Callable[[int], list[str]]:
        """A function that gives the sentences of a document."""
        text = map_array(self.text.path, "uint8")
        sentence_offsets = map_array(self.sentence_offsets.path, "int64")
        document_offsets = map_array(self.document_offsets.path, "int64")[self.first :]

        def sentences(document: int) -> list[str]:
            start, stop = sentence_offsets[document_offsets[document : document + 2]]
            return text[start:stop].tobytes().decode().split("\n")[:-1]

        return sentences


class Picked(NamedTuple):
    pieces: list[Piece]
    sentence_ends: dict[str, list[int]]  # for `KnownSentences`


@dataclass(frozen=True)
class RowPicker:
    """The task that picks rows from some parts of a source's files."""

    settings: CorpusSettings
    format: str  # of the output
    origins: HashedFile
    fates: HashedFile
    as_read: StoredSentences
    as_cleaned: StoredSentences

    def __call__(self, parts: Sequence[FilePart], path: Path) -> Picked:
        # A connection to remote storage cannot be passed to a helper process.
        are_local = all(part.file.is_local_file for part in parts)
        return in_helper(_pick, self, parts, path) if are_local else _pick(self, parts, path)

    def wanted(self, part: FilePart) -> range:
        """The documents that the first pass found in a part."""
        origins = map_array(self.origins.path, ORIGIN)
        bounds = ((0, part.file.number, line + 1) for line in (part.lines_before, part.last_line))
        return range(*(bisect_left(origins, it, key=lambda row: row.item()) for it in bounds))

    def documents(self, part: FilePart) -> Iterator[tuple[int, int, Document]]:
        """The documents of a part that stay, each after its number in the store and its fate."""
        wanted = self.wanted(part)
        lines = map_array(self.origins.path, ORIGIN)["line"][wanted.start : wanted.stop]
        fates = map_array(self.fates.path, "uint8")[wanted.start : wanted.stop]
        documents = part.documents(self.settings)
        for number, line, fate in zip(wanted, _each(lines), _each(fates), strict=True):
            document = next(documents, None)
            if document is None or document.line + part.lines_before != line:
                raise BertDataError(
                    f"{part.file}, {input_format(part.file).unit} {line}: has a field that cannot "
                    "be read, or has changed since its text was",
                    "mend the row; without --skip-bad-rows, the error says what is wrong with it",
                )
            if fate:
                yield number, fate, document
        part.file.check_version()


def _each(array: Array) -> Iterator[int]:
    return chain.from_iterable(window.tolist() for window in windows(array))


def _pick(picker: RowPicker, parts: Sequence[FilePart], path: Path) -> Picked:
    redactor = _create_redactor(picker)
    pieces = _Pieces(picker.format, path)
    maker = _RowMaker(picker, redactor)
    for part in filter(picker.wanted, parts):
        file = part.file
        is_a_table = is_table(file.format)
        keys = file.own_settings(picker.settings).text_key if is_a_table else ("text",)
        pieces.start(file, keys, redactor)
        for number, fate, document in picker.documents(part):
            length = sum(map(len, document.paragraphs)) + len(document.paragraphs)
            if length > MAX_LINE_BYTES // 6:  # No character takes more bytes than that in JSON.
                _check_size(part, document)
            if is_a_table:
                row, texts = document.fields, document.texts
            else:
                texts = ["\n".join(document.paragraphs)]
                row = {**(document.fields or {}), "text": ""}
            pieces.add(
                fate & ~LOST_SENTENCES, maker.row(row, keys, texts, file, number, fate), length
            )
    return Picked(pieces.finish(), maker.sentence_ends)


def _create_redactor(picker: RowPicker) -> RecordRedactor | None:
    if not picker.settings.redact:
        return None
    from bert_data.cleaned.record_redaction import RecordRedactor  # It is slow to import.

    return RecordRedactor(picker.settings, FORMATS[picker.format].has_typed_columns)


def _check_size(part: FilePart, document: Document) -> None:
    if len(JsonLines.line_of("\n".join(document.paragraphs))) > MAX_LINE_BYTES - 100:
        raise BertDataError(
            f"{part.file}, {input_format(part.file).unit} {document.line + part.lines_before}: "
            f"starts a document over the limit of {MAX_LINE_BYTES >> 20} MB for a row",
            "break it up, or say what ends a document with --document-end or --document-pattern",
        )


class _RowMaker:
    """Puts a document's text in its row, as cleaning left it."""

    def __init__(self, picker: RowPicker, redactor: RecordRedactor | None) -> None:
        self._redactor = redactor
        self.sentence_ends: dict[str, list[int]] = {}
        self._as_read, self._as_cleaned = picker.as_read.open(), picker.as_cleaned.open()
        self._settings = picker.settings

    def row(
        self,
        row: Any,
        keys: Sequence[str],
        texts: Sequence[str],
        file: InputFile,
        number: int,
        fate: int,
    ) -> Any:
        settings, redactor = self._settings, self._redactor
        written = list(map(redactor.redact_text, texts)) if redactor else texts
        if fate & LOST_SENTENCES:
            kept = set(self._as_cleaned(number))
            written = with_only(written, self._as_read(number), kept, settings)
        if (written != texts or file.known_sentences) and needs_splitting(file, settings):
            sentences = self._as_cleaned(number)
            self.sentence_ends.update(unusual_sentence_ends(written, sentences, settings))

        if len(keys) == 1 and isinstance(row.get(keys[0]), str):  # The usual case must be quick.
            places = [(row, keys[0])]
        else:
            places = text_places(row, keys)
        if redactor:
            for holder, key in places:
                holder[key] = ""  # It is redacted already.
            row = redactor.redact_value(row)
            places = text_places(row, keys)
        for (holder, key), text in zip(places, written, strict=True):
            holder[key] = text
        return row


class _Pieces:
    """Collects rows, and saves those of each split whenever there are enough."""

    def __init__(self, format: str, path: Path) -> None:
        self._format = FORMATS[format]
        self._path = path
        self._saved: list[Piece] = []
        self._rows: dict[int, list[Any]] = {TRAIN: [], EVAL: []}
        self._count = self._characters = 0
        # Rows may have large fields beside their text, which shows once some have been saved.
        self._most_rows = _SMALLEST_SAMPLE
        self._layout: tuple[Any, ...] = ()

    def start(
        self, file: InputFile, keys: tuple[str, ...], redactor: RecordRedactor | None
    ) -> None:
        """Say which file the next rows are from. A piece has only rows that are read alike."""
        layout = (
            keys,
            not input_format(file).needs_splitting,
            self._format.schema_of(file, redactor),
        )
        if layout != self._layout:
            self._save()
            self._layout, self._most_rows = layout, _SMALLEST_SAMPLE

    def add(self, fate: int, row: Any, characters: int) -> None:
        self._rows[fate].append(row)
        self._count += 1
        self._characters += characters
        if self._count >= self._most_rows or self._characters >= _PIECE_CHARACTERS:
            self._save()

    def finish(self) -> list[Piece]:
        self._save()
        return self._saved

    def _save(self) -> None:
        size = 0
        for fate, rows in self._rows.items():
            if rows:
                path = self._path.with_suffix(f".{len(self._saved)}")
                self._saved.append(self._format.save(rows, path, SPLITS[fate - 1], *self._layout))
                size += self._saved[-1].bytes
                rows.clear()
        if size:
            self._most_rows = min(1 + _PIECE_CHARACTERS * self._count // size, _PIECE_ROWS)
        self._count = self._characters = 0
