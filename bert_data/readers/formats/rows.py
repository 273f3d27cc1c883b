"""Taking the text from a row, for the formats that have a document in each."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from bert_data.config.settings import CorpusSettings
from bert_data.errors import BertDataError, suggest
from bert_data.readers.chunks import FileRange
from bert_data.readers.decoding import TextDecoder
from bert_data.readers.documents import Document
from bert_data.readers.formats.paragraphs import paragraphs_of
from bert_data.readers.formats.stripping import stripped_texts
from bert_data.readers.input_files import InputFile
from bert_data.readers.markup_detection import list_unexpected_markup
from bert_data.readers.notes import BadRow, FieldLengths, ReadingNotes

# Each row comes with its line or number. It is a dict of fields or, if it is broken, a RowFault.
Rows = Iterable[tuple[int, Any]]

_ROWS_SAMPLED = 32  # of each file or range, to see if they hold markup
_KEYS_SHOWN = 20
_DEEPEST_PATH = 4
_ABSENT = object()
_NESTED = (dict, list)
# Ids, URLs and times are long too, but have neither a word before a space nor another script.
_PROSE = re.compile(r"[A-Za-z][.,:;!?]?\s|[^\x00-\x7f]")
_CHARACTERS_TO_TELL_PROSE = 200


class RowFault(Exception):
    """What is wrong with one row, and how to fix it."""

    def __init__(self, cause: str, fix: str = "mend the row") -> None:
        self.cause = cause
        self.fix = fix


class RowReader:
    """Turns the rows of a file, or of one range of it, into documents, and counts the rest."""

    def __init__(
        self,
        input_file: InputFile,
        unit: str,
        settings: CorpusSettings,
        notes: ReadingNotes,
        part: FileRange | None = None,
        may_have_decimal_comma: bool = False,
    ) -> None:
        self.input_file = input_file
        self.settings = settings = input_file.own_settings(settings)
        self.notes = notes
        self._unit = unit
        self._part = part
        self._selector = None
        if settings.where:
            from bert_data.readers.record_selector import RecordSelector

            location = BadRow(input_file.number, 0, part.start if part else 0, "")
            self._selector = RecordSelector(settings, notes, location, may_have_decimal_comma)
        self._unexpected_markup = list_unexpected_markup(settings)
        self._rows_to_sample = _ROWS_SAMPLED if self._unexpected_markup else 0
        self._lengths = None
        if input_file.text_key:  # It was checked when it was written, and may since lack a key.
            self._rows_to_sample = 0
            notes.found |= dict.fromkeys(settings.text_key, True)
        elif len(settings.text_key) > 1:
            self._lengths = notes.field_lengths.setdefault(str(input_file.number), FieldLengths())

    def documents(self, rows: Rows) -> Iterator[Document]:
        for number, row in rows:
            if self._selector and not self.is_selected(number, row):
                continue
            try:
                texts = self.texts_of(row)
            except RowFault as fault:
                self.reject(number, fault)
                continue
            if self._rows_to_sample:
                self._sample(texts)
            rewritten = self._rewritten(texts)
            paragraphs = paragraphs_in(rewritten, self.settings.verbatim)
            if not paragraphs:
                self.notes.count("empty_rows")
            yield Document(paragraphs, number, False, row, rewritten)

    def is_selected(self, number: int, row: Any) -> bool:
        """Return whether `row` passes `--where`. A broken row passes, to be rejected later."""
        if not self._selector or not isinstance(row, dict):
            return True
        result = self._selector.select(number, row)
        if isinstance(result, bool):
            return result
        if result.is_ambiguous:  # The record is valid, so --skip-bad-rows must not drop it.
            raise BertDataError(f"{self._locate(number)}: {result.cause}", result.fix)
        self.reject(number, RowFault(result.cause, result.fix))
        return False

    def reject(self, number: int, fault: RowFault) -> None:
        """Raise an error that names the row, or else note that it is passed over."""
        if self.settings.skip_bad_rows:
            start = self._part.start if self._part else 0
            self.notes.skip(BadRow(self.input_file.number, number, start, fault.cause))
            return
        raise BertDataError(
            f"{self._locate(number)}: {fault.cause}",
            f"{fault.fix}, or pass over such rows with --skip-bad-rows",
        ) from None

    def _locate(self, number: int) -> str:
        """Format the file and the absolute line of row `number` of the range."""
        number += self._part.lines_before() if self._part else 0
        return f"{self.input_file}, {self._unit} {number}"

    def texts_of(self, row: Any) -> list[str]:
        """Every string that the text keys lead to. Beside one, other keys may be null or absent."""
        if not isinstance(row, dict):
            raise row if isinstance(row, RowFault) else _not_an_object(row)
        texts: list[str] = []
        missing_keys = []
        missing_values = 0
        for key in self.settings.text_key:
            if isinstance(text := row.get(key), str):  # The usual case, which must be quick.
                self.notes.found[key] = True
                texts.append(text)
            elif values := _values_if_any(row, key):
                self.notes.found[key] = True
                present = [value for value in values if not _is_missing(value)]
                texts += [self._as_text(key, value) for value in present if value != []]
                missing_values += len(values) - len(present)
                if not present:
                    missing_keys.append(key)
            else:
                self.notes.found.setdefault(key, False)
                missing_keys.append(key)
        if not texts and missing_values:
            keys = (key for key in self.settings.text_key if _values_if_any(row, key))
            raise self._not_text(next(keys), "null")
        if len(missing_keys) == len(self.settings.text_key):
            raise missing_key(self.settings, (path for path, _ in _fields(row)))
        if missing_values:
            self.notes.count("missing_values", missing_values)
        if self._lengths:
            self._measure(self._lengths, row, texts, missing_keys)
        return texts

    def _as_text(self, key: str, value: Any) -> str:
        if isinstance(value, str):
            return value
        if not isinstance(value, bytes):
            raise self._not_text(key, f"of type {type(value).__name__}")
        try:
            return TextDecoder(self.settings, self.notes).decode(value, final=True)
        except UnicodeError:
            raise RowFault(
                f"{key!r} holds bytes that are not valid {self.settings.encoding.upper()}",
                "name their encoding with --encoding, drop them with --encoding-errors ignore",
            ) from None

    def _not_text(self, key: str, found: str) -> RowFault:
        fix = f"mend the row, check {self.settings.spell('text_key')}"
        return RowFault(f"{key!r} is {found}, not text", fix)

    def _measure(
        self, lengths: FieldLengths, row: dict[str, Any], texts: list[str], missing_keys: list[str]
    ) -> None:
        """Note how much text a row has in other fields, if it lacks one of the text keys."""
        if not missing_keys:
            lengths.add_complete_row(row)
            return
        lengths.missing_keys.update(missing_keys)
        lengths.named += sum(map(len, texts))
        for name, field in row.items():
            fields = _fields(field, f"{name}.") if isinstance(field, _NESTED) else [(name, field)]
            for path, value in fields:
                is_unnamed_text = isinstance(value, str) and path not in self.settings.text_key
                if is_unnamed_text and _PROSE.search(value, 0, _CHARACTERS_TO_TELL_PROSE):
                    lengths.add_unnamed(path, len(value))

    def _sample(self, texts: Sequence[str]) -> None:
        self._rows_to_sample -= 1
        self.notes.sampled_rows += 1
        for markup in self._unexpected_markup:
            self.notes.count_markup(markup.name, any(map(markup.occurs_in, texts)))

    def _rewritten(self, texts: Sequence[str]) -> Sequence[str]:
        """A row's texts after --join-lines and --strip-html."""
        if self.settings.join_lines:  # First, or it would join the lines that tags end.
            texts = ["\n".join(paragraphs_of(text, join_lines=True)) for text in texts]
        if self.settings.strip_html:
            texts = stripped_texts(texts, self.notes)
        return texts


def paragraphs_in(texts: Sequence[str], verbatim: bool) -> list[str]:
    """The paragraphs of a document that is made of these texts."""
    if not verbatim:
        return [each for text in texts for each in paragraphs_of(text)]
    text = "\n".join(filter(None, texts))
    return [text] if text and not text.isspace() else []


def text_places(row: dict[str, Any], keys: Sequence[str]) -> list[tuple[Any, Any]]:
    """Where a row's texts are, in the order of `texts_of`: each as its dict or list, and a key."""
    places: list[tuple[Any, Any]] = []

    def visit(holder: Any, key: Any, path: str | None) -> None:
        value = holder[key]
        if isinstance(value, list):
            for index in range(len(value)):
                visit(value, index, path)
        elif path is None:
            places.extend([(holder, key)] if isinstance(value, str | bytes) else [])
        elif isinstance(value, dict) and (inner := first_key(path, value)) is not None:
            visit(value, inner, path[len(inner) + 1 :] or None)

    for path in keys:
        visit([row], 0, path)
    return places


def field_names(row: Any) -> list[str]:
    """The dotted paths of a row's first fields, for a message."""
    return list(dict.fromkeys(path for path, _ in _fields(row)))[:_KEYS_SHOWN]


def redact_field_name(name: str, settings: CorpusSettings) -> str:
    """Redact `name` for a message. A key may be data, as in a CSV that has no header."""
    if not settings.message_redactions:
        return name
    from bert_data.readers.redaction import redact  # Its patterns are slow to compile.

    return redact(name, settings.message_redactions)


def overlooked_field(lengths: FieldLengths) -> str | None:
    """The field that seems to hold a file's text in place of a text key that it lacks."""
    missing = {key.casefold() for key in lengths.missing_keys}
    likely = [
        path
        for path, length in lengths.unnamed.items()
        if (length > lengths.named or path.casefold() in missing)
        and not first_key(path, lengths.in_complete_rows)
    ]
    return max(likely, key=lengths.unnamed.__getitem__, default=None)


def values_at(value: Any, path: str | None) -> Iterator[Any]:
    """What a dotted path leads to, through any lists. A key that has a dot in its name wins."""
    if isinstance(value, list) and value:
        for item in value:
            yield from values_at(item, path)
    elif path is None or value is None or value == []:
        yield value
    elif isinstance(value, dict) and (key := first_key(path, value)) is not None:
        yield from values_at(value[key], path[len(key) + 1 :] or None)
    else:
        yield _ABSENT


def first_key(path: str, keys: Any) -> str | None:
    """The longest of `keys` that a dotted path starts with."""
    while path and path not in keys:
        path = path.rpartition(".")[0]
    return path or None


def missing_key(
    settings: CorpusSettings, known: Iterable[str], max_name_length: int | None = None
) -> RowFault:
    """The fault of a row, or of a header, that has none of the text keys."""
    keys = settings.text_key
    known = list(dict.fromkeys(known))[:_KEYS_SHOWN]
    known = [redact_field_name(name, settings)[:max_name_length] for name in known]
    advice = suggest(keys[0], known) if known else "it has no fields"
    if advice.endswith("?"):
        advice += f" There are {', '.join(known)}"
    cause = f"there is no {' or '.join(map(repr, keys))}"
    return RowFault(cause, f"name the text's field with {settings.spell('text_key')} ({advice})")


def _fields(value: Any, start: str = "", depth: int = _DEEPEST_PATH) -> Iterator[tuple[str, Any]]:
    """The innermost values of a row, each with its dotted path."""
    if isinstance(value, list) and value and depth:
        for item in value:
            yield from _fields(item, start, depth - 1)
    elif isinstance(value, dict) and depth:
        for key, inner in value.items():
            yield from _fields(inner, f"{start}{key}.", depth - 1)
    elif start:
        yield start[:-1], value


def _values_if_any(row: dict[str, Any], key: str) -> list[Any]:
    """The values at a text key, or none if it is absent throughout the row."""
    if key not in row and "." not in key:
        return []
    values = list(values_at(row, key))
    return values if any(value is not _ABSENT for value in values) else []


def _is_missing(value: Any) -> bool:
    """Whether a value is absent, null or, as pandas marks an empty cell, NaN."""
    return value is _ABSENT or value is None or value != value  # noqa: PLR0124


def _not_an_object(row: Any) -> RowFault:
    if isinstance(row, list):
        fix = 'each row must name its fields, as pandas writes with orient="records", so convert it'
        return RowFault("a list of values, not a JSON object", fix)
    return RowFault("not a JSON object", "each row must be one, so mend it")
