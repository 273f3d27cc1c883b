"""`prepare`: any input format to one sentence per line."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from bert_data.commands.arguments import Arguments
from bert_data.commands.runner import Command
from bert_data.config.options import Groups
from bert_data.config.settings import INPUT_FORMATS, PREPARE, CorpusSettings, is_table
from bert_data.engine.job import Job
from bert_data.engine.manifest import Manifest, Results, RunSpec
from bert_data.engine.output_folder import OutputFolder, manifest_beside
from bert_data.engine.publishing import FileGroup, Written, publish
from bert_data.engine.tasks import Progress
from bert_data.errors import UsageError
from bert_data.io import files
from bert_data.io.files import STANDARD_INPUT, Count, HashedFile, NewFile, StrPath
from bert_data.readers.archives import ARCHIVE_SUFFIXES
from bert_data.readers.chunk_text import read_sentences
from bert_data.readers.chunks import Chunk
from bert_data.readers.compression import compressing, split_suffixes
from bert_data.readers.finding.finder import find_source
from bert_data.readers.finding.listing import Inputs
from bert_data.readers.finding.skipped import count_skipped
from bert_data.readers.notes import ReadingNotes, ReadingStatistics
from bert_data.readers.reading import read_source, report_reading
from bert_data.readers.text_files import no_text_error
from bert_data.version import versions_of


class PreparationSpec(RunSpec, kw_only=True):
    option_groups: ClassVar[Groups] = (CorpusSettings,)


class PreparationStatistics(ReadingStatistics):
    documents: Count
    sentences: Count


class PreparationResults(Results):
    statistics: PreparationStatistics

    def __post_init__(self) -> None:
        if len(self.files) != 1:
            raise ValueError("it does not list one file")


def prepare(
    inputs: Inputs, output: StrPath, *, progress: Progress | None = None, **options: Any
) -> dict[str, Any]:
    """Write UTF-8 text with one sentence per line and a blank line between documents.

    >>> prepare("wiki/", "wiki.txt", input_format="wikiextractor", language="ko")  # doctest: +SKIP

    `options` are those of `bert-data prepare`, with underscores. Returns the manifest.
    """
    arguments = Arguments.of(PREPARE, options, inputs, output)
    path = arguments.output
    if path == STANDARD_INPUT or not os.path.basename(path) or files.is_folder(path):
        raise UsageError(f"--output {path!r} is not a file name", "name the file to write")
    if options.get("verbatim"):
        raise UsageError(
            "--verbatim keeps line ends, and prepare writes a sentence on each line",
            "give it to encode or create-pretraining",
        )
    return Prepare.run(arguments, progress)


class Prepare(Command[PreparationSpec, PreparationResults]):
    spec_type, results_type = PreparationSpec, PreparationResults

    @classmethod
    def place_of_manifest(cls, output: str) -> tuple[str, str]:
        folder, name = os.path.split(output)
        return folder or ".", manifest_beside(name)

    def __init__(self, arguments: Arguments) -> None:
        path, [source] = arguments.output, arguments.sources
        _refuse_misleading_name(path)
        settings = CorpusSettings.pick(arguments.options)
        text = find_source(source.inputs, settings, path, fixed=["verbatim"])
        if files.canonical(path) in (files.canonical((it.archive or it).path) for it in text.files):
            raise UsageError(f"--output {path!r} is also an input", "write somewhere else")
        files.refuse_special_file(path)
        self.name = os.path.basename(path)
        self.text = text = text.fingerprinted(arguments.run)
        self.spec = PreparationSpec(
            versions=versions_of(text.libraries),
            settings=text.options(),
            inputs=text.records(),
            skipped_files=count_skipped(text.skipped),
        )

    def write(
        self, job: Job, output: OutputFolder[PreparationSpec, PreparationResults]
    ) -> Manifest[PreparationSpec, PreparationResults]:
        output.refuse_to_replace([self.name], {})
        with read_source(job, self.text) as reading:
            chunks = job.run("Splitting", partial(_split, self.text.settings), reading.chunks)
        for chunk in chunks:
            reading.add_notes(chunk.notes)
        notes = reading.notes()
        report_reading(self.text, notes)
        sentences = sum(chunk.sentences for chunk in chunks)
        if not sentences:
            raise no_text_error(self.text)

        def summarize(written: list[Written[int]]) -> PreparationResults:
            statistics = PreparationStatistics(written[0].counts, sentences, **notes.statistics())
            return PreparationResults(statistics, files=[written[0].file])

        write = partial(_write_sentences, [chunk.file for chunk in chunks])
        return publish(job, output, [FileGroup("Writing", [self.name], write)], {}, summarize)


class _SplitChunk(NamedTuple):
    file: HashedFile
    sentences: int
    notes: ReadingNotes


def _refuse_misleading_name(path: str) -> None:
    """Raise if the suffix promises a table or an archive, which no program could then open."""
    suffix = split_suffixes(path)[0]
    if suffix in ARCHIVE_SUFFIXES:
        raise UsageError(
            f"--output {path!r} is named as an archive, and prepare writes one file of plain text",
            "name it .txt, or .txt.gz to compress it",
        )
    if any(suffix in INPUT_FORMATS[name].suffixes for name in filter(is_table, INPUT_FORMATS)):
        raise UsageError(
            f"--output {path!r} is named as a table, and prepare writes plain text, a sentence on "
            "each line",
            "name it .txt, or for rows of token ids use `bert-data create-pretraining --format "
            "parquet`",
        )


def _split(settings: CorpusSettings, chunk: Chunk, path: Path) -> _SplitChunk:
    sentences = read_sentences(chunk, settings)
    count = sum(map(bool, sentences.text.split(b"\n")))
    return _SplitChunk(HashedFile.write(path, sentences.text), count, sentences.notes)


def _write_sentences(pieces: list[HashedFile], name: str, file: NewFile) -> int:
    """Join the pieces, and return the number of documents."""
    documents = 1
    with compressing(file, name) as out:
        for text in _single_blank_lines(piece.path.read_bytes() for piece in pieces):
            out.write(text)
            documents += text.count(b"\n\n") + text.startswith(b"\n")
    return documents


def _single_blank_lines(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Leave one blank line between documents, and none at either end."""
    has_text = has_ended = False
    for piece in pieces:
        text = re.sub(rb"\n\n\n+", b"\n\n", piece.strip(b"\n"))
        has_ended = has_ended or piece.startswith(b"\n")
        if text:
            yield (b"\n" if has_text and has_ended else b"") + text + b"\n"
            has_text = True
            has_ended = piece.endswith(b"\n\n")
