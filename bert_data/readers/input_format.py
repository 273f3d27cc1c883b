"""`InputFormat`, the interface of the readers in `formats/`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from importlib import import_module
from typing import Any

from bert_data.config.settings import CorpusSettings
from bert_data.errors import BertDataError
from bert_data.readers.chunks import FileRange
from bert_data.readers.decoding import MAX_LINE_BYTES
from bert_data.readers.documents import Document, Lines, as_lines
from bert_data.readers.input_files import InputFile
from bert_data.readers.notes import ReadingNotes


class InputFormat(ABC):
    """A reader of one kind of file. Each format's module has one as its `FORMAT`.

    Only `documents` is required: one task then copies each file's text to the scratch folder, and
    the workers share that copy. The other methods let them read parts of the file directly.
    """

    # Splitting paragraphs is the slow part, so a format leaves it to the workers.
    needs_splitting = True
    unit = "line"  # what a document's origin counts
    has_fields = True  # for --where to test

    @abstractmethod
    def documents(
        self, input_file: InputFile, settings: CorpusSettings, notes: ReadingNotes
    ) -> Iterator[Document]:
        """Yield the file's documents, and count in `notes` whatever is skipped."""

    def lines(
        self, input_file: InputFile, settings: CorpusSettings, notes: ReadingNotes
    ) -> Iterator[Lines]:
        """The documents as blocks of lines. A format may override this with a faster way."""
        documents = self.documents(input_file, settings, notes)
        yield from self.checked_lines(input_file, documents, settings.verbatim)

    def checked_lines(
        self, input_file: InputFile, documents: Iterable[Document], verbatim: bool
    ) -> Iterator[Lines]:
        """Some of a file's documents as blocks of lines. Raises if a line is too long."""
        for lines in as_lines(documents, verbatim):
            if len(lines.text) > MAX_LINE_BYTES:
                self._check_lengths(input_file, lines, verbatim)
            yield lines

    def check_start(self, input_file: InputFile, settings: CorpusSettings) -> None:  # noqa: B027
        """Check the start of a file that is read in parts. Others are checked as they are read."""

    def is_lines_already(self, input_file: InputFile, settings: CorpusSettings) -> bool:
        """Whether the file's bytes are what `lines` would yield, so that it needs no copy."""
        return False

    def ranges(
        self, input_file: InputFile, settings: CorpusSettings, size: int
    ) -> list[FileRange] | None:
        """Cut the file between documents, about every `size` bytes. None if it cannot be cut."""
        return None

    def documents_in(
        self, part: FileRange, settings: CorpusSettings, notes: ReadingNotes
    ) -> tuple[Iterable[Document], int]:
        """A range's documents, numbered from its start, and its number of lines or rows."""
        raise NotImplementedError

    def lines_in(self, part: FileRange) -> int:
        """A range's number of lines or rows, without parsing them."""
        raise NotImplementedError

    def schema(self, input_file: InputFile) -> Any:
        """The Arrow schema of a file whose columns have types, or else None."""
        return None

    def _check_lengths(self, input_file: InputFile, lines: Lines, verbatim: bool) -> None:
        start = 0
        for number in lines.numbers:
            stop = lines.text.index(b"\n", start)
            if stop - start > MAX_LINE_BYTES:
                raise BertDataError(
                    f"{input_file}, {self.unit} {number}: has a "
                    f"{'document' if verbatim else 'paragraph'} over the limit of "
                    f"{MAX_LINE_BYTES >> 20} MB",
                    "break it up",
                )
            start = stop + 1


def input_format(input_file: InputFile) -> InputFormat:
    return import_module(f"bert_data.readers.formats.{input_file.format}").FORMAT
