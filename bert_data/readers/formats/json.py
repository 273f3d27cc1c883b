"""One JSON value that holds the rows, read as a stream so that it may be of any size."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, count
from typing import Any, NamedTuple

from bert_data.config.settings import CorpusSettings
from bert_data.errors import BertDataError
from bert_data.readers.decoding import BLOCK_BYTES, transcode
from bert_data.readers.documents import Document
from bert_data.readers.formats.json_parsing import (
    JsonError,
    JsonStream,
    NestingTooDeep,
    ValueTooLong,
    rows_in,
)
from bert_data.readers.formats.jsonl import read_json_lines
from bert_data.readers.formats.rows import RowReader, Rows, first_key, redact_field_name
from bert_data.readers.input_files import InputFile
from bert_data.readers.input_format import InputFormat
from bert_data.readers.notes import ReadingNotes

_KEY_FIELD = "id"  # for the keys of an object of records


class _FirstObject(NamedTuple):
    """As much of a file's first object as its head holds."""

    members: dict[str, Any]
    is_whole: bool
    has_more_after: bool


class Json(InputFormat):
    unit = "row"

    def documents(
        self, input_file: InputFile, settings: CorpusSettings, notes: ReadingNotes
    ) -> Iterator[Document]:
        blocks = transcode(input_file, settings, notes, keep_line_ends=True)
        head = _read_head(blocks)
        blocks = chain([head], blocks)
        stream = JsonStream(map(bytes.decode, blocks), is_private=bool(settings.message_redactions))
        reader = RowReader(input_file, self.unit, settings, notes)
        if settings.rows_key or not _objects_are_rows(head, reader):
            keeps_keys = settings.wants_field(_KEY_FIELD)
            values = (
                row if key is None or not keeps_keys else _add_key_field(row, key)
                for _ in iter(stream.peek, "")
                for key, row in _rows(stream, settings.rows_key, notes)
            )
        elif _is_json_lines(head):
            return read_json_lines(RowReader(input_file, "line", settings, notes), blocks)
        else:
            values = (stream.value() for _ in iter(stream.peek, ""))
        return reader.documents(_numbered(values, reader))


def _read_head(blocks: Iterator[bytes]) -> bytes:
    head = b""
    while len(head) < BLOCK_BYTES and (block := next(blocks, None)) is not None:
        head += block
    return head


def _numbered(values: Iterator[Any], reader: RowReader) -> Rows:
    number = 0
    try:
        for number, row in enumerate((row for it in values for row in rows_in(it, reader)), 1):
            yield number, row
    except ValueTooLong as error:
        raise BertDataError(
            f"{reader.input_file}, row {number + 1}: {error}",
            "break it up or, if it holds the rows, name them with --rows-key",
        ) from None
    except NestingTooDeep, RecursionError:
        raise BertDataError(
            f"{reader.input_file}, row {number + 1}: {NestingTooDeep()}", "flatten the record"
        ) from None
    except JsonError as error:
        raise BertDataError(
            f"{reader.input_file}, row {number + 1}: not valid JSON ({str(error)[:150]})",
            "mend it, or check --input-format",
        ) from error
    if not number and (path := reader.settings.rows_key):
        raise BertDataError(f"{reader.input_file}: has no rows under {path!r}", "check --rows-key")


def _add_key_field(record: Any, key: str) -> Any:
    """Return `record` with `key` as its `id`, or as `id_2` and so on if it has another id."""
    if isinstance(record, list):  # Several records share the key.
        return [_add_key_field(item, key) if isinstance(item, dict) else item for item in record]
    if not isinstance(record, dict) or record.get(_KEY_FIELD) == key:
        return record
    names = chain([_KEY_FIELD], (f"{_KEY_FIELD}_{suffix}" for suffix in count(2)))
    return {next(name for name in names if name not in record): key} | record


def _rows(
    stream: JsonStream, path: str | None, notes: ReadingNotes
) -> Iterator[tuple[str | None, Any]]:
    """Yield the entries at the dotted `path` of the next value. An array's items have no key."""
    opening = stream.peek()
    if opening not in ("{", "["):
        value = stream.value()
        if path or value is None:
            notes.count("entries_without_rows")
        else:
            yield None, value  # To be reported as a bad row.
        return
    has_path = False
    for key in stream.entries():
        if path is None:
            yield key, stream.value()
        elif key is None:
            yield from _rows(stream, path, notes)
        elif f"{path}.".startswith(f"{key}."):
            has_path = True
            yield from _rows(stream, path[len(key) + 1 :] or None, notes)
        else:
            stream.skip()
    if path and opening == "{" and not has_path:
        notes.count("entries_without_rows")


def _objects_are_rows(head: bytes, reader: RowReader) -> bool:
    """Whether a file's top-level values are rows themselves, rather than holders of rows."""
    if not head.lstrip().startswith(b"{"):
        return False
    first = _first_object(head.decode())
    members, keys = first.members, reader.settings.text_key
    has_text = any(first_key(path, members) for path in keys)
    if _is_json_lines(head) or (first.has_more_after and has_text):
        return True
    if layout := _other_layout(first, keys):
        raise BertDataError(
            f"{reader.input_file}: {layout}",
            "save it with an object for each row, as in pandas' "
            'to_json(orient="records"), or put [ ] around it if it is one document',
        )
    lists = [key for key, it in members.items() if isinstance(it, list) and _are_all(dict, it)]
    if lists and not has_text:
        example = redact_field_name(lists[0], reader.settings)
        raise BertDataError(
            f"{reader.input_file}: it is not clear where the rows are",
            f"name their list with --rows-key, such as {example}, and the text within a row with "
            + reader.settings.spell("text_key"),
        )
    return has_text or not _are_all(dict, members.values())


def _first_object(head: str) -> _FirstObject:
    stream = JsonStream([head])
    members: dict[str, Any] = {}
    with suppress(JsonError):
        for name in map(str, stream.entries()):
            # A list or an object is filled an entry at a time, as the head may end within it.
            opening = stream.peek()
            if opening == "[":
                items = members[name] = []
                for _ in stream.entries():
                    items.append({} if stream.peek() == "{" else None)
                    items[-1] = stream.value()
            elif opening == "{":
                inner = members[name] = {}
                for key in stream.entries():
                    inner[key] = stream.value()
            else:
                members[name] = None
                stream.skip()
        return _FirstObject(members, True, bool(stream.peek()))
    return _FirstObject(members, False, False)


def _other_layout(first: _FirstObject, keys: Sequence[str]) -> str | None:
    """How a file lays out a table, in words, if that is not by rows."""
    members = first.members
    if members.keys() <= {"columns", "index", "data"} and isinstance(members.get("columns"), list):
        return 'its rows are lists under "data", apart from their "columns" (orient="split")'
    columns = list(members.values())
    whole_columns = columns if first.is_whole else columns[:-1]
    if not (_are_all(list, columns) or _are_all(dict, columns)):
        return None
    if len({len(column) for column in whole_columns}) > 1:
        return None
    has_text_column = any(key in members for key in keys)
    if isinstance(columns[0], dict):  # Its keys are pandas' index.
        is_numbered = bool(columns[0]) and all(map(str.isdigit, columns[0]))
        is_numbered = is_numbered and not _are_all(dict, columns[0].values())
        is_by_column = is_numbered or (has_text_column and len(columns) > 1)
    elif has_text_column:
        is_by_column = len(columns[0]) > 1
    else:
        is_by_column = not any(_are_all(dict, column) for column in columns)
    return (
        "it is column-oriented, with all the values of a field together" if is_by_column else None
    )


def _are_all(kind: type, values: Any) -> bool:
    """Whether there are any values, and all are of this type."""
    return len(values) > 0 and all(isinstance(value, kind) for value in values)


def _is_json_lines(head: bytes) -> bool:
    """Whether the first of several lines is a whole object, as it is not in an indented file."""
    first, *others = head.strip().splitlines()
    if not others or not first.rstrip().endswith(b"}"):
        return False
    return next(filter(None, map(bytes.strip, others)))[:1] not in b",}"


FORMAT = Json()
