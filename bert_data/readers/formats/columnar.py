"""What Parquet and Arrow files share: batches of columns, which pyarrow reads."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from bert_data.config.settings import CorpusSettings
from bert_data.errors import BertDataError, import_extra
from bert_data.readers.formats.nanoseconds import convert_scalar, has_nanoseconds
from bert_data.readers.formats.rows import RowFault, Rows, first_key, missing_key
from bert_data.readers.input_files import InputFile

ROWS_AT_ONCE = 64


@contextmanager
def open_table(input_file: InputFile, kind: str) -> Iterator[Any]:
    """Open the file, and report what pyarrow makes of it as the file's fault."""
    arrow = import_extra("pyarrow", "parquet")
    if input_file.size is None:
        raise BertDataError(f"{input_file}: {kind} cannot be read from a pipe", "save it to a file")
    with input_file.open(seeks=True) as file:
        try:
            yield file
        except (arrow.ArrowException, OSError, UnicodeError) as error:
            if getattr(error, "errno", None):  # The disk failed, not the file.
                raise
            raise BertDataError(
                f"{input_file}: not a valid {kind} file ({str(error).strip()})",
                "fetch or write it again, or check --input-format",
            ) from error


def columns_for(input_file: InputFile, schema: Any, settings: CorpusSettings) -> list[str]:
    """The columns to read: those with the text, and any others that the settings want."""
    found = [first_key(key, schema.names) for key in settings.text_key]
    columns = list(filter(None, found))
    if not columns:
        fault = missing_key(settings, schema.names)
        raise BertDataError(f"{input_file}: {fault.cause}", fault.fix)
    if None in found:  # One of the others may be a missing key under another name.
        columns += [field.name for field in schema if _holds_strings(field.type)]
    columns += filter(settings.wants_field, schema.names)
    if twice := next((name for name in columns if schema.names.count(name) > 1), None):
        raise BertDataError(f"{input_file}: two columns are called {twice!r}", "rename one")
    return [name for name in schema.names if name in columns]


def _holds_strings(data_type: Any) -> bool:
    """Whether a column has strings at any depth, and no images or other bytes beside them."""
    return "string" in str(data_type) and "binary" not in str(data_type)


def numbered_rows(batches: Iterable[Any]) -> Rows:
    slices = (
        it.slice(at, ROWS_AT_ONCE) for it in batches for at in range(0, len(it), ROWS_AT_ONCE)
    )
    return enumerate((row for rows in slices for row in _as_dicts(rows)), 1)


def _as_dicts(batch: Any) -> list[Any]:
    """The rows of a batch. One with an invalid value comes as its fault."""
    try:
        return _convert_batch(batch)
    except (ValueError, OverflowError) as error:
        if len(batch) == 1 and isinstance(error, UnicodeDecodeError):
            return [RowFault("it holds a string that is not valid UTF-8")]
        if len(batch) == 1:  # Such as a date after the year 9999.
            return [RowFault(f"it holds a value that Python cannot represent ({error})")]
        return [row for at in range(len(batch)) for row in _as_dicts(batch.slice(at, 1))]


def _convert_batch(batch: Any) -> list[dict[str, Any]]:
    columns = [
        list(map(convert_scalar, column)) if has_nanoseconds(column.type) else column.to_pylist()
        for column in batch.columns
    ]
    names = batch.column_names
    return [dict(zip(names, values, strict=True)) for values in zip(*columns, strict=True)]
