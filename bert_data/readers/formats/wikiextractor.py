"""What WikiExtractor writes: `<doc>` blocks or, with its --json flag, an article on each line."""

import html
import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from bert_data.config.settings import CorpusSettings
from bert_data.readers.decoding import decode_lines, each_line
from bert_data.readers.documents import Document, whole_documents
from bert_data.readers.formats.json_parsing import parse_lines
from bert_data.readers.formats.paragraphs import paragraphs_of
from bert_data.readers.formats.rows import RowFault, RowReader
from bert_data.readers.formats.stripping import stripped_documents
from bert_data.readers.input_files import InputFile
from bert_data.readers.input_format import InputFormat
from bert_data.readers.notes import ReadingNotes

_OPENING = re.compile(r"<doc(\s.*)?>")
_ATTRIBUTE = re.compile(r'\s(\w+)="(.*?)"(?=>|\s+\w+=)')
# Only with the semicolon: html.unescape alone would turn "?id=1&copy=2" into "?id=1©=2".
_ENTITY = re.compile(r"&#?\w{1,32};")
_LINE_BREAK = re.compile(r"</?br\s*/?>", re.IGNORECASE)
_LEFTOVER_TAG = re.compile(
    r"</?(ref|nowiki|poem|chem|score|section|templatestyles|(no|only)include|includeonly)"
    r"(\s[^<>]{0,200})?/?>"
    r'|<a href="[^"<>]{0,1000}">|</a>'
)
# What its --sections and --lists put before a heading and an item.
_MARKER = re.compile(r"Section::::|BULLET::::(?:- ?|\d+\. )?")

_log = logging.getLogger(__name__)


class WikiExtractor(InputFormat):
    def documents(
        self, input_file: InputFile, settings: CorpusSettings, notes: ReadingNotes
    ) -> Iterator[Document]:
        """Yield each article's paragraphs, without its title."""
        notes.found["text"] = True  # Any other text keys are for the tables beside it.
        reader = RowReader(input_file, self.unit, replace(settings, text_key=("text",)), notes)
        lines = each_line(decode_lines(input_file, settings, notes))
        parts = _articles(lines, reader)
        if settings.strip_html:
            parts = stripped_documents(parts, settings, notes)
        parts = _counting_empty(parts, notes)
        return _whole(parts) if settings.verbatim else parts


def _articles(lines: Iterable[str], reader: RowReader) -> Iterator[Document]:
    """Yield each article in parts. The last part of each does not go on, and has the fields."""
    opened_at = 0  # the line of the <doc> that we are inside
    is_selected = False  # whether we are inside one that --where lets through
    title = None
    fields: dict[str, str] = {}
    for number, line in enumerate(lines, 1):
        line = line.lstrip("\ufeff").strip()
        if not line:
            continue
        if line.startswith("<doc") and _OPENING.fullmatch(line):
            if is_selected:  # The article before it lacks its </doc>.
                yield Document([], opened_at, fields=fields)
            opened_at = number
            attributes: dict[str, str] = {}
            for key, value in _ATTRIBUTE.findall(line):
                attributes.setdefault(key, value)
            title = attributes.get("title")
            fields = {key: _unescape(value) for key, value in attributes.items()}
            is_selected = reader.is_selected(number, fields)
        elif opened_at and line == "</doc>":
            if is_selected:
                yield Document([], opened_at, fields=fields)
            opened_at, is_selected = 0, False
        elif opened_at:
            if is_selected and (title is None or not _is_title(line, title)):
                yield Document(paragraphs_of(_clean(line)), opened_at, is_continued=True)
            title = None
        elif line.startswith("{"):
            for _, row in parse_lines([line.encode()], reader):
                try:
                    if reader.is_selected(number, row):
                        yield Document(_json_article(row, reader), number, fields=row)
                except RowFault as fault:
                    reader.reject(number, fault)
        else:
            cause = "text outside a <doc> block, which WikiExtractor does not write"
            reader.reject(number, RowFault(cause, "check --input-format"))
    if is_selected:
        yield Document([], opened_at, fields=fields)
    if opened_at and reader.settings.is_first_reading:
        _log.warning(f"{reader.input_file}: ends inside a <doc> block; check that it is complete")


def _counting_empty(parts: Iterable[Document], notes: ReadingNotes) -> Iterator[Document]:
    has_text = False
    for part in parts:
        has_text = has_text or bool(part.paragraphs)
        if not part.is_continued:
            notes.count("empty_articles", not has_text)
            has_text = False
        yield part


def _whole(parts: Iterable[Document]) -> Iterator[Document]:
    """Each article as one text, with a line for each paragraph."""
    for article in whole_documents(parts):
        yield article._replace(paragraphs=["\n".join(article.paragraphs)])


def _json_article(row: Any, reader: RowReader) -> list[str]:
    text = "\n".join(reader.texts_of(row))
    # Some versions repeat the title in the text, and some do not.
    first_line, _, rest = text.partition("\n")
    has_title = bool(row.get("title")) and _is_title(first_line, str(row["title"]))
    return paragraphs_of(_clean(rest if has_title else text))


def _is_title(line: str, title: str) -> bool:
    """Whether a line is the title. Versions differ in how often they escape each of the two."""
    return _unescape(_unescape(line)).split() == _unescape(_unescape(title)).split()


def _unescape(text: str) -> str:
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)


def _clean(text: str) -> str:
    text = _unescape(text) if "&" in text else text
    text = _MARKER.sub("", text) if "::::" in text else text
    return _LEFTOVER_TAG.sub("", _LINE_BREAK.sub(" ", text)) if "<" in text else text


FORMAT = WikiExtractor()
