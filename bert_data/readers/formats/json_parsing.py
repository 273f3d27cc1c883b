"""Parsing JSON as people's programs write it, with NaN, raw tabs and halves of surrogate pairs.

JSON Lines and whole JSON files share one parser for these, so the same rows give the same text.
"""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from bert_data.readers.decoding import MAX_LINE_BYTES
from bert_data.readers.formats.rows import RowFault, RowReader, Rows, values_at

# Code that walks a record recursively must stay within Python's limit of 1,000 frames.
MAX_NESTING_DEPTH = 800

_DECODER = json.JSONDecoder(strict=False)
_NOT_SPACE = re.compile(r"[^ \t\r\n\ufeff]")
_SURROGATE = re.compile("[\ud800-\udfff]")
# A number, a literal or an escape that is this near to the end of the buffer may be cut off.
_LONGEST_TOKEN = 16
_CHARACTERS_SHOWN = 20
_CONTAINER_TYPES = frozenset([dict, list])


class JsonError(ValueError):
    """JSON that cannot be parsed."""


class ValueTooLong(JsonError):
    """A value that is over the limit for a row."""

    def __init__(self) -> None:
        super().__init__(f"longer than the limit of {MAX_LINE_BYTES >> 20} MB")


class NestingTooDeep(JsonError):
    """A value that has over `MAX_NESTING_DEPTH` levels of arrays and objects."""

    def __init__(self) -> None:
        super().__init__(f"nested deeper than the limit of {MAX_NESTING_DEPTH} levels")


class JsonStream:
    """JSON text that is read a value at a time, so that it may be of any size.

    Errors quote the text at the fault, unless it `is_private`: a scrap of it cannot be redacted.
    """

    def __init__(self, blocks: Iterable[str], is_private: bool = False) -> None:
        self._is_private = is_private
        self._blocks = iter(blocks)
        self._text = ""
        self._position = 0

    def peek(self) -> str:
        """The next character that is no space, or "" at the end."""
        while not (found := _NOT_SPACE.search(self._text, self._position)):
            self._position = len(self._text)
            if not self._read_more():
                return ""
        self._position = found.start()
        return found[0]

    def value(self) -> Any:
        """Parse the next value whole."""
        self.peek()
        is_last_try = False
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._position)
            except json.JSONDecodeError as error:
                is_cut_off = error.msg.startswith("Unterminated") or self._is_near_end(error.pos)
                if is_last_try or not is_cut_off:
                    raise self._error(error.msg.removesuffix(" starting at"), error.pos) from None
            except ValueError as error:
                raise JsonError(str(error)) from None
            except RecursionError:
                raise NestingTooDeep from None
            else:
                if end - self._position > MAX_LINE_BYTES:
                    raise ValueTooLong
                if end - self._position > 2 * MAX_NESTING_DEPTH and _is_too_deep(value):
                    raise NestingTooDeep
                if is_last_try or not self._is_near_end(end):
                    self._position = end
                    return value
            if len(self._text) - self._position > MAX_LINE_BYTES + _LONGEST_TOKEN:
                raise ValueTooLong
            is_last_try = not self._read_more()

    def entries(self) -> Iterator[str | None]:
        """Enter the next object or array, and yield each key, or None for each item.

        The caller reads or skips the entry's value before it asks for the next.
        """
        closing = "}" if self._take("{[") == "{" else "]"
        if self.peek() == closing:
            self._take(closing)
            return
        while True:
            yield self._key() if closing == "}" else None
            if self._take("," + closing) == closing:
                return

    def skip(self) -> None:
        """Pass over the next value, of which only one entry at a time need fit in memory."""
        if self.peek() not in ("{", "["):
            self.value()
            return
        for _ in self.entries():
            self.skip()

    def _key(self) -> str:
        if self.peek() != '"':
            raise self._error("Expecting a key in double quotes", self._position)
        key = self.value()
        self._take(":")
        return key

    def _take(self, expected: str) -> str:
        if not (found := self.peek()) or found not in expected:
            raise self._error(f"Expecting {' or '.join(map(repr, expected))}", self._position)
        self._position += 1
        return found

    def _error(self, cause: str, position: int) -> JsonError:
        following = self._text[position : position + _CHARACTERS_SHOWN]
        if following and self._is_private:
            return JsonError(cause)
        return JsonError(f"{cause} at {repr(following) if following else 'the end'}")

    def _is_near_end(self, position: int) -> bool:
        return position > len(self._text) - _LONGEST_TOKEN

    def _read_more(self) -> bool:
        """Double the unread text, so that a long value is parsed only a few times."""
        parts = [self._text[self._position :]]
        wanted = min(len(parts[0]), MAX_LINE_BYTES - len(parts[0]))
        for block in filter(None, self._blocks):
            parts.append(block)
            wanted -= len(block)
            if wanted <= 0:
                break
        self._text, self._position = "".join(parts), 0
        return len(parts) > 1


def _is_too_deep(value: Any) -> bool:
    """Whether `value` has over `MAX_NESTING_DEPTH` levels. Each takes two characters of JSON."""
    containers = [value] if type(value) in _CONTAINER_TYPES else []
    for _ in range(MAX_NESTING_DEPTH):
        containers = [
            child
            for container in containers
            for child in (container.values() if type(container) is dict else container)
            if type(child) in _CONTAINER_TYPES
        ]
        if not containers:
            return False
    return True


def parse_lines(lines: Iterable[bytes], reader: RowReader) -> Rows:
    """The rows of JSON Lines. Raises UnicodeDecodeError on invalid UTF-8."""
    decode = msgspec.json.decode
    for number, line in enumerate(lines, 1):
        try:
            row = decode(line)
        except ValueError, RecursionError:
            row = None
        if isinstance(row, dict) and not (len(line) > 2 * MAX_NESTING_DEPTH and _is_too_deep(row)):
            yield number, row
        else:
            yield from ((number, each) for each in _rows_of_odd_line(line.decode(), reader))


def _rows_of_odd_line(line: str, reader: RowReader) -> Iterator[Any]:
    """The rows of a line that is not one strict object. Where `cat` joined files, it has two."""
    stream = JsonStream([line.strip()], is_private=bool(reader.settings.message_redactions))
    try:
        while stream.peek():
            value = stream.value()
            if stream.peek() not in ("", "{"):
                raise JsonError("Extra data")
            yield from rows_in(value, reader)
    except NestingTooDeep as error:
        yield RowFault(str(error), "flatten the record")
    except JsonError as error:
        fix = "each line must be one JSON object, so mend it or check --input-format"
        yield RowFault(f"not valid JSON ({error})", fix)


def rows_in(value: Any, reader: RowReader) -> Iterator[Any]:
    """A parsed value as rows with no lone surrogates. A list of objects is several rows."""
    are_several = isinstance(value, list) and value and all(isinstance(it, dict) for it in value)
    for row in value if are_several else [value]:
        yield _without_surrogates(row, reader) if isinstance(row, dict) else row


def _without_surrogates(row: dict[str, Any], reader: RowReader) -> Any:
    settings = reader.settings
    values = (value for key in settings.text_key for value in values_at(row, key))
    text = "".join(value for value in values if isinstance(value, str))
    try:
        text.encode()
    except UnicodeEncodeError:
        if settings.encoding_errors == "strict":
            fix = "mend the row, drop the half with --encoding-errors ignore"
            return RowFault("its text holds half of a surrogate pair", fix)
        reader.notes.count("lone_surrogates", len(_SURROGATE.findall(text)))
        written = json.dumps(row, ensure_ascii=False)
        return json.loads(written.encode(errors=settings.encoding_errors))
    return row
