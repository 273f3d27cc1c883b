"""Giving each line its document's language, and dropping the documents in other languages.

A document is judged by its head. Lines arrive in blocks or ranges that may cut through it, so the
verdict on a document that is cut is reached first, and goes with each of its pieces.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import chain, takewhile

from bert_data.config.settings import CorpusSettings
from bert_data.readers.chunks import FileRange, cut_at_lines
from bert_data.readers.documents import Verdict
from bert_data.readers.input_files import InputFile
from bert_data.readers.languages import HEAD_CHARACTERS, identify_language
from bert_data.readers.notes import Amount, SelectionCounts
from bert_data.readers.tidying import tidy_paragraph

EXAMPLES = 2  # The first dropped documents of each chunk come with an excerpt.
_EXCERPT_CHARACTERS = 400
_WINDOW_BYTES = 64 << 10


class LanguageSelection:
    """The languages of consecutive blocks of one file's lines."""

    def __init__(
        self, settings: CorpusSettings, counts: SelectionCounts, continued: Verdict | None = None
    ) -> None:
        self._settings = settings
        self._counts = counts
        self._open = continued  # on the document that the next line may be part of

    def languages(
        self, lines: list[str], unfinished: Verdict | None = None
    ) -> tuple[list[str | None], list[tuple[int, Verdict]]]:
        """Each tidy line's language, or None if it is dropped; and where dropped documents start.

        The lines must hold the head of their last document, unless it is judged as `unfinished`.
        """
        languages: list[str | None] = [""] * len(lines)
        dropped = []
        start, verdict = 0, self._open
        for stop in [*(number for number, line in enumerate(lines) if not line), len(lines)]:
            if start:  # A blank line came before.
                verdict = None
            if start < stop:
                document = lines[start:stop]
                is_new = verdict is None
                if verdict is None:
                    verdict = (stop == len(lines) and unfinished) or self._judge(document)
                    if not verdict.stays:
                        dropped.append((start, verdict))
                self._count(verdict, is_new, document)
                language = verdict.language if verdict.stays else None
                languages[start:stop] = [language] * len(document)
            start = stop + 1
        self._open = verdict
        return languages, dropped

    def _judge(self, document: list[str]) -> Verdict:
        return judge(document, self._settings, self._counts.other_languages.documents < EXAMPLES)

    def _count(self, verdict: Verdict, is_new: bool, lines: list[str]) -> None:
        size = 0
        for line in lines:
            size += len(line) if line.isascii() else len(line.encode())
        found = self._counts.languages
        amount = found.get(verdict.language) or found.setdefault(verdict.language, Amount())
        amount.documents += is_new
        amount.bytes += size
        if not verdict.stays:
            self._counts.other_languages.documents += is_new
            self._counts.other_languages.bytes += size


def judge(lines: Iterable[str], settings: CorpusSettings, with_excerpt: bool = False) -> Verdict:
    """The verdict on a document, from its tidy lines. Only those of its head are taken."""
    taken = []
    room = HEAD_CHARACTERS
    for line in lines:
        taken.append(line[:room])
        room -= len(line) + 1
        if room < 0:
            break
    head = "\n".join(taken)
    identification = identify_language(head)
    language = identification.language
    is_kept = not settings.keep_language or identification.matches(settings.keep_language)
    if is_kept or not with_excerpt:
        return _without_excerpt(language, is_kept)
    from bert_data.readers.redaction import redact  # Its patterns are slow to compile.

    return Verdict(language, is_kept, redact(head, settings.redact)[:_EXCERPT_CHARACTERS])


@cache
def _without_excerpt(language: str, is_kept: bool) -> Verdict:
    return Verdict(language, is_kept, "")


def with_verdicts(
    input_file: InputFile, ranges: Iterable[FileRange], settings: CorpusSettings
) -> Iterator[FileRange]:
    """A file's consecutive ranges, each with the verdicts on the documents that its ends cut."""
    continued = None
    for part in ranges:
        start = part.stop if part.ends_file else _start_of_last_document(part)
        if start == part.stop:
            unfinished = None
        elif start == part.start and continued:
            unfinished = continued
        else:
            lines = takewhile(bool, _tidy_lines_from(input_file, start, settings.composes))
            unfinished = judge(lines, settings, with_excerpt=True)
        yield replace(part, continued=continued, unfinished=unfinished)
        continued = unfinished


def with_whole_heads(blocks: Iterable[bytes], nfc: bool) -> Iterator[bytes]:
    """Regroup one file's blocks of lines, so that none ends within the head of a document."""
    held = b""
    for block in blocks:
        lines = held + block
        start = _after_last_blank_line(lines)
        length = sum(len(tidy_paragraph(line, nfc)) + 1 for line in lines[start:].splitlines())
        stop = start if length <= HEAD_CHARACTERS else len(lines)
        yield lines[:stop]
        held = lines[stop:]
    yield held


def _start_of_last_document(part: FileRange) -> int:
    """The offset after a range's last blank line, or else its start."""
    if part.size > _WINDOW_BYTES:
        window = replace(part, start=part.stop - _WINDOW_BYTES).read_raw()
        window = b"".join(window.splitlines(keepends=True)[1:])  # The first may be cut off.
        if offset := _after_last_blank_line(window):
            return part.stop - len(window) + offset
    return part.start + _after_last_blank_line(part.read_raw())


def _after_last_blank_line(text: bytes) -> int:
    offset = len(text)
    for line in reversed(text.splitlines(keepends=True)):
        if not line.decode(errors="replace").replace("\ufeff", "").strip():
            break
        offset -= len(line)
    return offset


def _tidy_lines_from(input_file: InputFile, start: int, nfc: bool) -> Iterator[str]:
    def tidy(text: bytes) -> list[str]:
        return [tidy_paragraph(line, nfc) for line in text.splitlines()]

    ranges = cut_at_lines(input_file, _WINDOW_BYTES, start=start)
    return chain.from_iterable(part.decode(tidy) for part in ranges)
