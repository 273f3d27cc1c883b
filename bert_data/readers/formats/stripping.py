"""Applying `--strip-html` to whole documents, and noticing when it is wanted."""

import logging
from collections.abc import Iterable, Iterator, Sequence

from bert_data.config.settings import CorpusSettings
from bert_data.readers.documents import Document
from bert_data.readers.markup_detection import MAX_MARKUP_FRACTION, list_unexpected_markup
from bert_data.readers.notes import ReadingNotes

# Text with no blank line is one document, which may be too long for memory.
_MOST_CHARACTERS_AT_ONCE = 8 << 20

_log = logging.getLogger(__name__)


def stripped_texts(texts: Sequence[str], notes: ReadingNotes, is_page: bool = False) -> list[str]:
    """The texts of one document without their markup. It is counted if any of them changes."""
    from bert_data.readers.markup import strip_html  # Only --strip-html pays for this import.

    stripped = [strip_html(text, is_page) for text in texts]
    notes.selection.stripped_documents += stripped != list(texts)
    return stripped


def stripped_documents(
    parts: Iterable[Document], settings: CorpusSettings, notes: ReadingNotes
) -> Iterator[Document]:
    """Strip documents that come in parts. A tag may span lines, so the parts are joined first."""
    from bert_data.readers.markup import strip_html

    lines: list[str] = []
    length = first_line = 0
    has_changed = False

    def finish(part: Document) -> Document:
        nonlocal has_changed
        text = "\n".join(lines)
        stripped = strip_html(text)
        notes.selection.stripped_documents += stripped != text and not has_changed
        has_changed = part.is_continued and (has_changed or stripped != text)
        line = first_line if lines else part.line
        lines.clear()
        return part._replace(paragraphs=as_paragraphs(stripped, settings), line=line)

    for part in parts:
        if not lines:
            length, first_line = 0, part.line
        lines += part.paragraphs
        length += sum(map(len, part.paragraphs))
        if not part.is_continued or length > _MOST_CHARACTERS_AT_ONCE:
            yield finish(part)
    if lines:
        yield finish(Document([], first_line, is_continued=True))


def as_paragraphs(text: str, settings: CorpusSettings) -> list[str]:
    """A stripped text as a document's paragraphs."""
    if settings.verbatim:
        return [text] if text.strip() else []
    lines = text.replace("\ufeff", "").replace("\r", "\n").split("\n")
    return list(filter(None, map(str.strip, lines)))


def warn_of_markup(source: object, settings: CorpusSettings, notes: ReadingNotes) -> None:
    for markup in list_unexpected_markup(settings):
        row_count = notes.rows_with_markup.get(markup.name, 0)
        if row_count > MAX_MARKUP_FRACTION * notes.sampled_rows:
            warning = markup.format_warning(row_count / notes.sampled_rows, "rows", settings)
            _log.warning(f"{source}: {warning}")
