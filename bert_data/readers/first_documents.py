"""--max-documents: reading a source from its start, and no further than is needed."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import groupby
from pathlib import Path

from bert_data.config.settings import CorpusSettings
from bert_data.engine.job import Job
from bert_data.readers import archives
from bert_data.readers.documents import Document, Lines
from bert_data.readers.input_files import InputFile
from bert_data.readers.input_format import input_format
from bert_data.readers.language_selection import judge
from bert_data.readers.languages import HEAD_CHARACTERS
from bert_data.readers.notes import ReadingNotes
from bert_data.readers.streaming import Streamed, write_copy
from bert_data.readers.text_files import TextFiles
from bert_data.readers.tidying import compose_in_place

# Small members of an archive are unpacked together, since it is slow to look for each by itself.
_FIRST_BATCH_BYTES = 16 << 20


def copy_first_documents(job: Job, source: TextFiles) -> Iterator[tuple[InputFile, Streamed]]:
    """Copy the start of a source to interim files, and yield each with the first file in it.

    What --keep-language drops on the way is copied too, so that it is counted and listed as ever.
    """
    wanted = source.settings.max_documents
    assert wanted
    for same in _readable_files(job, source.files):
        task = partial(_copy, source.settings, wanted)
        stays_here = any(file.is_only_here for file in same)
        [(copy, documents)] = job.run("Reading", task, [same], here=stays_here, interim=True)
        yield same[0], copy
        if not (wanted := wanted - documents):
            return


def _readable_files(job: Job, files: Sequence[InputFile]) -> Iterator[list[InputFile]]:
    """Neighbouring files of one kind. Archives are unpacked only as these are asked for."""
    for (archive, _), same in groupby(files, lambda file: (file.archive, file.kind)):
        if not archive:
            yield list(same)
            continue
        for batch in _batches(same):
            if len(batch) == 1:
                yield [archives.PackedFile.of(batch[0])]
                continue
            wanted = archive, list(map(archives.member_name, batch))
            [written] = job.run("Unpacking", archives.unpack, [wanted], interim=True)
            yield list(map(archives.unpacked, batch, written))


def _batches(members: Iterator[InputFile]) -> Iterator[list[InputFile]]:
    """Groups of members that double in size. One that is larger than its group comes alone."""
    batch: list[InputFile] = []
    limit, size = _FIRST_BATCH_BYTES, 0
    for member in members:
        size += member.size or 0
        if batch and size > limit:
            yield batch
            batch, limit, size = [], 2 * limit, member.size or 0
        batch.append(member)
    yield batch


def _copy(
    settings: CorpusSettings, wanted: int, input_files: Sequence[InputFile], path: Path
) -> tuple[Streamed, int]:
    """The task that copies files up to the last wanted document, and says how many they had."""
    quota = _Quota(settings, wanted)
    copy = write_copy(input_files, quota.lines, path)
    copy.notes.selection.is_cut_short = not quota.left
    return copy, wanted - quota.left


class _Quota:
    """Counts the documents that stay, and stops reading at the last that is wanted."""

    def __init__(self, settings: CorpusSettings, wanted: int) -> None:
        self.left = wanted
        self._settings = settings

    def lines(self, input_file: InputFile, notes: ReadingNotes) -> Iterator[Lines]:
        if self.left:
            format = input_format(input_file)
            documents = self._first(format.documents(input_file, self._settings, notes))
            with closing(documents):
                yield from format.checked_lines(input_file, documents, self._settings.verbatim)
            input_file.check_version()

    def _first(self, documents: Iterator[Document]) -> Generator[Document]:
        head: list[str] = []
        length = 0
        for document in documents:
            yield document
            if length <= HEAD_CHARACTERS:
                paragraphs = list(filter(None, document.paragraphs))
                if self._settings.keep_language and self._settings.composes:
                    compose_in_place(paragraphs)
                head += paragraphs
                length += sum(map(len, paragraphs))
            if not document.is_continued:
                self._count(head)
                head, length = [], 0
                if not self.left:
                    return
        self._count(head)  # The end of a file ends a document.

    def _count(self, head: list[str]) -> None:
        if head and (not self._settings.keep_language or judge(head, self._settings).stays):
            self.left -= 1
