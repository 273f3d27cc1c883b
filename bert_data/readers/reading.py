"""Cutting a source's files into chunks for tasks to read, and reporting what they skipped."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import chain, groupby

from bert_data.display import counted
from bert_data.engine.job import Job
from bert_data.errors import BertDataError, Refusal
from bert_data.readers import archives, chunk_text
from bert_data.readers.chunks import Chunk, FileRange, chunk_bytes, cut_at_lines, group_ranges
from bert_data.readers.finding.format_choice import refuse_tables_as_text
from bert_data.readers.first_documents import copy_first_documents
from bert_data.readers.formats.rows import overlooked_field, redact_field_name
from bert_data.readers.formats.stripping import warn_of_markup
from bert_data.readers.input_files import InputFile
from bert_data.readers.input_format import input_format
from bert_data.readers.language_selection import with_verdicts
from bert_data.readers.languages import UNDETERMINED
from bert_data.readers.line_converter import needs_languages, needs_only_tidying
from bert_data.readers.notes import PATTERN, ReadingNotes, describe_passed_over
from bert_data.readers.streaming import Streamed, stream_to_file
from bert_data.readers.text_files import TextFiles
from bert_data.readers.where_checks import check_matches

# A helper process takes a few tenths of a second to start, and is not worth it for less text.
_BYTES_FOR_EACH_HELPER = 2 << 20
_USUAL_COMPRESSION = 4
_UNKNOWN_SIZE = 1 << 30
_USUAL_DOCUMENT_BYTES = 8 << 10
_LANGUAGES_SHOWN = 5

_log = logging.getLogger(__name__)


class SourceReading:
    """One reading of a source. Its chunks are for tasks, whose notes come back to `add_notes`."""

    def __init__(self, job: Job, source: TextFiles, between_sections: bool) -> None:
        self._job = job
        self._source = source
        self._between_sections = between_sections
        self._ranges: dict[tuple[int, int], FileRange] = {}
        self._notes = ReadingNotes()
        parts = self._first_documents() if source.settings.max_documents else self._whole_files()
        self.chunks = self._cut(parts)

    def add_notes(self, notes: ReadingNotes) -> None:
        self._notes.add(notes)

    def notes(self) -> ReadingNotes:
        """All the tasks' notes, with each bad row numbered from the start of its file."""
        for row in self._notes.list_located_rows():
            if row.range_start:
                row.line += self._ranges[row.file, row.range_start].lines_before()
                row.range_start = 0
        return self._notes

    def _first_documents(self) -> list[InputFile]:
        return [self._take(*each) for each in copy_first_documents(self._job, self._source)]

    def _whole_files(self) -> list[InputFile | list[FileRange]]:
        """Files of lines, and the ranges of tables. Any others are copied to interim files."""
        settings = self._source.settings
        files = unpack_archives(self._job, self._source)
        target = chunk_bytes(files)
        in_order: list[InputFile | list[FileRange] | _Stream] = []
        for file in files:
            format, last = input_format(file), in_order[-1] if in_order else None
            if format.is_lines_already(file, settings):
                in_order.append(file)
            # Word counts depend a little on where text is cut, so for them it is always by lines.
            elif not self._between_sections and (ranges := format.ranges(file, settings, target)):
                in_order.append(ranges)
                self._ranges |= {(file.number, part.start): part for part in ranges}
            elif isinstance(last, _Stream) and last.has_room_for(file):
                last.add(file)
            else:
                in_order.append(_Stream(file, target))

        copies = iter(self._stream([each for each in in_order if isinstance(each, _Stream)]))
        return [next(copies) if isinstance(each, _Stream) else each for each in in_order]

    def _cut(self, parts: Sequence[InputFile | list[FileRange]]) -> list[Chunk]:
        target = chunk_bytes(
            each if isinstance(each, InputFile) else each[0].input_file for each in parts
        )
        ranges = (it if isinstance(it, list) else self._cut_file(it, target) for it in parts)
        return group_ranges(chain.from_iterable(ranges), target)

    def _cut_file(self, file: InputFile, target: int) -> Iterable[FileRange]:
        settings = self._source.settings
        ranges = cut_at_lines(file, target, self._between_sections)
        # A verbatim document is one line, so no cut goes through it.
        if needs_languages(file, settings) and not settings.verbatim:
            return with_verdicts(file, ranges, settings)
        return ranges

    def _stream(self, streams: Sequence[_Stream]) -> list[InputFile]:
        stays_here = any(file.is_only_here for file in self._source.files)
        task, items = partial(stream_to_file, self._source.settings), [it.files for it in streams]
        results = self._job.run("Reading", task, items, here=stays_here, interim=True)
        return list(map(self._take, (files[0] for files in items), results))

    def _take(self, like: InputFile, streamed: Streamed) -> InputFile:
        self.add_notes(streamed.notes)
        return streamed.as_input(like)


class _Stream:
    """Neighbouring files of one kind, which one task streams to one copy."""

    def __init__(self, first: InputFile, target: int) -> None:
        self.files = [first]
        self._room = target - (first.size or 0)

    def has_room_for(self, file: InputFile) -> bool:
        return self._room > 0 and file.kind == self.files[0].kind

    def add(self, file: InputFile) -> None:
        self.files.append(file)
        self._room -= file.size or 0


@contextmanager
def read_source(
    job: Job, source: TextFiles, between_sections: bool = False
) -> Iterator[SourceReading]:
    """Cut a source into chunks, and run helper processes for as long as tasks read them."""
    refuse_tables_as_text(source.files, source.settings)
    heavy = (
        it
        for it in source.files
        if not input_format(it).is_lines_already(it, source.settings)
        or not needs_only_tidying(it, source.settings)
    )
    with helpers_for(job, source, heavy, chunk_text.__name__):
        yield SourceReading(job, source, between_sections)


def helpers_for(
    job: Job, source: TextFiles, heavy: Iterable[InputFile], preload: str
) -> AbstractContextManager[None]:
    """As many helper processes as are worth starting, to parse these files of a source."""
    size = sum(
        (_UNKNOWN_SIZE if it.size is None else it.size)
        * (_USUAL_COMPRESSION if it.compression else 1)
        for it in heavy
    )
    if wanted := source.settings.max_documents:
        size = min(size, wanted * _USUAL_DOCUMENT_BYTES)
    return job.with_helpers(preload, size // _BYTES_FOR_EACH_HELPER)


def report_reading(source: TextFiles, notes: ReadingNotes) -> None:
    """Say what was passed over, and stop if the options do not fit the files."""
    check_matches(source, notes)
    _check_overlooked_fields(source, notes)
    warn_of_markup(source, source.settings, notes)
    if notes.passed_over:
        _log.info(f"{source}: passed over {describe_passed_over(notes.passed_over)}.")
    if notes.bad_rows:
        rows = [(source.files[row.file], row) for row in notes.first_bad_rows]
        places = (f"{it}, {input_format(it).unit} {row.line} ({row.cause})" for it, row in rows)
        _log.warning(f"{counted(notes.bad_rows, 'bad row')} passed over, first {'; '.join(places)}")
    for name in (name for name, was_found in notes.found.items() if not was_found):
        option = source.settings.spell("text_key")
        if name == PATTERN:
            _log.warning(
                f"{source}: no line matches {PATTERN} {source.settings.document_pattern!r}, so "
                "each file is one document; check the pattern"
            )
        elif notes.selection.is_cut_short:  # A later row may have it.
            _log.warning(f"{source}: none of the rows that were read has {name!r}; check {option}")
        else:
            raise BertDataError(f"{source}: no row has {name!r}", f"check {option}")
    _check_languages(source, notes)


def _check_languages(source: TextFiles, notes: ReadingNotes) -> None:
    """Stop if --keep-language leaves nothing, and warn if it leaves only doubtful documents."""
    wanted = source.settings.keep_language
    found = {code: amount.documents for code, amount in notes.selection.languages.items()}
    if not wanted or not found or not found.keys().isdisjoint(wanted):
        return
    commonest = sorted(found, key=lambda code: -found[code])[:_LANGUAGES_SHOWN]
    listing = ", ".join(
        f"{found[code]:,} {'undetermined' if code == UNDETERMINED else f'in {code}'}"
        for code in commonest
    )
    option = source.settings.spell("keep_language")
    cause = (
        f"{source}: no document is in {' or '.join(wanted)}, which {option} asks for (found "
        f"{listing}{', ...' if len(found) > len(commonest) else ''})"
    )
    if kept := sum(found.values()) - notes.selection.other_languages.documents:
        _log.warning(f"{cause}; it keeps only {kept:,} whose language cannot be told")
    else:
        raise Refusal(cause, "name a language that it has, or leave the option out")


def _check_overlooked_fields(source: TextFiles, notes: ReadingNotes) -> None:
    for number, lengths in notes.field_lengths.items():
        if field := overlooked_field(lengths):
            missing = " or ".join(map(repr, sorted(lengths.missing_keys)))
            cause = (
                f"{source.files[int(number)]}: has rows with no {missing}, which have text "
                f"in {redact_field_name(field, source.settings)!r}"
            )
            fix = f"name that with another {source.settings.spell('text_key')}"
            if source.settings.format_check:
                raise BertDataError(cause, f"{fix}, or pass --no-format-check to leave it out")
            _log.warning(f"{cause}; {fix}, or it is left out")


def unpack_archives(job: Job, source: TextFiles) -> list[InputFile]:
    """The source's files, with those in archives written to interim files."""
    groups = [(it, list(same)) for it, same in groupby(source.files, key=lambda file: file.archive)]
    wanted = [(it, list(map(archives.member_name, same))) for it, same in groups if it]
    unpacked = iter(job.run("Unpacking", archives.unpack, wanted, interim=True))
    files = []
    for archive, members in groups:
        if archive:
            members = list(map(archives.unpacked, members, next(unpacked)))
            for member in members:
                input_format(member).check_start(member, source.settings)
        files += members
    return files
