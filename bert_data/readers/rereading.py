"""Reading a source a second time, as whole documents with every field of their rows."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from bert_data.config.settings import CorpusSettings, WholeRowSettings
from bert_data.engine.job import Job
from bert_data.io import files
from bert_data.io.files import HashedFile
from bert_data.readers.chunks import FileRange, chunk_bytes
from bert_data.readers.decoding import BLOCK_BYTES, MAX_LINE_BYTES
from bert_data.readers.documents import Document, whole_documents
from bert_data.readers.input_files import InputFile
from bert_data.readers.input_format import input_format
from bert_data.readers.language_selection import judge
from bert_data.readers.notes import ReadingNotes
from bert_data.readers.reading import unpack_archives
from bert_data.readers.text_files import TextFiles
from bert_data.readers.tidying import compose_in_place

_AFTER_THE_LAST_LINE = 1 << 62


@dataclass(frozen=True)
class _SavedPipe(InputFile):
    """The copy of an input that can be read only once. It goes by that input's name."""

    @property
    def compression(self) -> None:
        return None


def with_pipes_saved(job: Job, source: TextFiles) -> TextFiles:
    """The source, with each input that has no fingerprint copied to the scratch folder."""
    pipes = [file for file in source.files if not (file.fingerprint or file.archive)]
    saved = {}
    for pipe, copy in zip(pipes, job.run("Saving pipes", _save, pipes, here=True), strict=True):
        file = _SavedPipe(pipe.path, 0, pipe.format, pipe.number, location=str(copy.path))
        saved[pipe.number] = file = file.fingerprinted()
        input_format(file).check_start(file, source.settings)
    return replace(source, files=[saved.get(file.number, file) for file in source.files])


def _save(pipe: InputFile, path: Path) -> HashedFile:
    with files.create(path) as file:
        for block in pipe.blocks(BLOCK_BYTES):
            file.write(block)
    return file.hashed


class FilePart(NamedTuple):
    """A whole file, or a range of it that has whole documents."""

    file: InputFile
    range: FileRange | None = None
    lines_before: int = 0
    last_line: int = _AFTER_THE_LAST_LINE

    @property
    def size(self) -> int:
        return self.range.size if self.range else self.file.size or 0

    def documents(self, settings: CorpusSettings) -> Iterator[Document]:
        """The documents that the first reading gave, with their lines in this part."""
        format, notes = input_format(self.file), ReadingNotes()
        if self.range:
            parts, _ = format.documents_in(self.range, settings, notes)
        else:
            parts = format.documents(self.file, settings, notes)
        for document in whole_documents(parts, MAX_LINE_BYTES):
            if not settings.keep_language or _is_in_a_wanted_language(document, settings):
                yield document


def cut_into_parts(job: Job, source: TextFiles) -> tuple[list[list[FilePart]], CorpusSettings]:
    """The parts for each task to read, and the settings to read them with."""
    settings = WholeRowSettings.pick(asdict(source.settings))
    input_files = unpack_archives(job, replace(source, settings=settings))
    target = chunk_bytes(input_files)
    # A range is parsed whole, and what follows the last of --max-documents may be broken.
    may_cut = not settings.max_documents
    ranges = [
        (may_cut and input_format(it).ranges(it, settings, target)) or [] for it in input_files
    ]
    counted = [each for some in ranges for each in some[:-1]]
    counts = iter(job.run("Counting lines", _count_lines, counted))

    groups: list[list[FilePart]] = []
    room = 0
    for file, some in zip(input_files, ranges, strict=True):
        for part in _parts_of(file, some, [next(counts) for _ in some[:-1]]):
            if room <= 0:
                groups.append([])
                room = target
            groups[-1].append(part)
            room -= part.size
    return groups, settings


def _parts_of(file: InputFile, ranges: Sequence[FileRange], counts: list[int]) -> list[FilePart]:
    bounds = [0, *accumulate(counts), _AFTER_THE_LAST_LINE]
    parts = [FilePart(it.input_file, it, *bounds[n : n + 2]) for n, it in enumerate(ranges)]
    return parts or [FilePart(file)]


def _count_lines(part: FileRange, path: Path) -> int:
    return input_format(part.input_file).lines_in(part)


def _is_in_a_wanted_language(document: Document, settings: CorpusSettings) -> bool:
    paragraphs = list(document.paragraphs)
    if settings.composes:
        compose_in_place(paragraphs)
    return judge(paragraphs, settings).stays
