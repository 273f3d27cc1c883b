"""Copying input that can only be read from its start, such as a .gz or a CSV, to plain lines."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bert_data.arrays import Array, map_array
from bert_data.config.settings import CorpusSettings
from bert_data.engine.helpers import in_helper
from bert_data.io import files
from bert_data.io.files import HashedFile
from bert_data.readers.documents import ORIGIN, Lines, origins_in
from bert_data.readers.input_files import InputFile
from bert_data.readers.input_format import input_format
from bert_data.readers.notes import ReadingNotes


@dataclass(frozen=True)
class StreamedCopy(InputFile):
    """The lines of some input files. Beside it is a file with the origin of each."""

    def origins_of(self, lines: Array) -> Array:
        return map_array(Path(self.path).with_suffix(".origins"), ORIGIN)[lines]


class Streamed(NamedTuple):
    text: HashedFile
    origins: HashedFile
    notes: ReadingNotes

    def as_input(self, like: InputFile) -> StreamedCopy:
        path, known = self.text.path, like.known_sentences
        size = path.stat().st_size
        return StreamedCopy(str(path), size, like.format, 0, self.text.xxh3, known_sentences=known)


def stream_to_file(
    settings: CorpusSettings, input_files: Sequence[InputFile], path: Path
) -> Streamed:
    """The task that writes a StreamedCopy of files of one kind, and then its origins."""
    # A pipe or a connection to remote storage cannot be passed to a helper process.
    are_local = all(input_file.is_local_file for input_file in input_files)
    arguments = settings, input_files, path
    return in_helper(_stream, *arguments) if are_local else _stream(*arguments)


def _stream(settings: CorpusSettings, input_files: Sequence[InputFile], path: Path) -> Streamed:
    return write_copy(
        input_files, lambda file, notes: input_format(file).lines(file, settings, notes), path
    )


def write_copy(
    input_files: Sequence[InputFile],
    lines_of: Callable[[InputFile, ReadingNotes], Iterable[Lines]],
    path: Path,
) -> Streamed:
    notes = ReadingNotes()
    with (
        files.create(path.with_suffix(".text")) as text,
        files.create(path.with_suffix(".origins")) as origins,
    ):
        for input_file in input_files:
            # This ends the last file's document. It also keeps a verbatim document that starts
            # with U+FEFF from the start of the copy, where that would pass for a byte order mark.
            text.write(b"\n")
            origins.write(bytes(ORIGIN.itemsize))
            for lines in lines_of(input_file, notes):
                text.write(lines.text)
                origins.write(origins_in(input_file.number, lines.numbers).view(np.uint8))
    return Streamed(text.hashed, origins.hashed, notes)
