"""The formats of cleaned text. Rows wait in pieces, and a file is made of consecutive pieces."""

import base64
import io
import json
import logging
import pickle
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from bert_data.cleaned import shapes
from bert_data.cleaned.shapes import Shape
from bert_data.errors import BertDataError, import_extra
from bert_data.io.files import HashedFile, NewFile
from bert_data.readers.formats.nanoseconds import NANOSECOND_TYPES
from bert_data.readers.input_files import InputFile
from bert_data.readers.input_format import input_format

if TYPE_CHECKING:
    from bert_data.cleaned.record_redaction import RecordRedactor

# Row groups this small are read by many workers.
_GROUP_BYTES, _GROUP_ROWS = 8 << 20, 1 << 16
_USE_JSON = "use --format jsonl, which holds any row"
_WRITE_JSON_INSTEAD = f"{_USE_JSON}, and --overwrite"  # once the folder is claimed

_log = logging.getLogger(__name__)


class Piece(NamedTuple):
    """A few megabytes of rows of one split, in the scratch folder."""

    file: HashedFile
    bytes: int
    rows: int
    shape: Shape
    split: str
    text_key: tuple[str, ...]
    lines_are_sentences: bool
    schema: str | None  # as `schema_of` gives it


def common_shape(pieces: Iterable[Piece]) -> Shape:
    return reduce(shapes.merged, (piece.shape for piece in pieces), shapes.NULL)


class CleanedFormat(ABC):
    libraries: tuple[str, ...] = ()  # those whose versions affect its bytes
    has_typed_columns = False

    def schema_of(self, file: InputFile, redactor: RecordRedactor | None) -> str | None:
        """The types of an input file's columns, if it has any that this format can keep."""
        return None

    def save(self, rows: list[Any], path: Path, *description: Any) -> Piece:
        content = self.encode(rows)
        file = HashedFile.write(path, content)
        return Piece(file, len(content), len(rows), shapes.shape_of(rows), *description)

    @abstractmethod
    def encode(self, rows: list[Any]) -> bytes:
        """The content of a piece."""

    @abstractmethod
    def common_schema(self, subject: object, pieces: Sequence[Piece]) -> str | None:
        """What `write` needs to know of all pieces of a source. Raises if it cannot hold them."""

    @abstractmethod
    def write(
        self, subject: str, schema: str | None, pieces: Sequence[Piece], file: NewFile
    ) -> None:
        """Join some pieces."""


class JsonLines(CleanedFormat):
    def encode(self, rows: list[Any]) -> bytes:
        return b"\n".join([*map(self.line_of, rows), b""])

    @staticmethod
    def line_of(row: Any) -> bytes:
        """A row as JSON. NaN and halves of surrogate pairs are spelt as by Python's `json`."""
        try:
            line = _ENCODER.encode(row)
            if b"null" not in line:  # which is what NaN would have become
                return line
        except UnicodeEncodeError:
            pass
        return _PYTHONS_ENCODER.encode(row).encode(errors="backslashreplace")

    def common_schema(self, subject: object, pieces: Sequence[Piece]) -> None:
        shape = common_shape(pieces)
        for path in shapes.paths_of(shape, shapes.BROKEN_STRING):
            _log.warning(
                f"{subject}: the field {path!r} has half of a surrogate pair, which is written as "
                "it stands; mend the row if `datasets` is to open it"
            )
        if paths := list(shapes.paths_of(shape, shapes.ENCODED)):
            _log.warning(
                f"{subject}: JSON has no type for {', '.join(map(repr, paths))}, so dates and "
                "decimals are written as strings, and bytes in Base64; --format parquet keeps them"
            )

    def write(
        self, subject: str, schema: str | None, pieces: Sequence[Piece], file: NewFile
    ) -> None:
        for piece in pieces:
            file.write(piece.file.path.read_bytes())


def _as_string(value: Any) -> Any:
    """A value of an Arrow column that JSON has no type for."""
    if isinstance(value, NANOSECOND_TYPES):
        return value.isoformat()
    return msgspec.to_builtins(value, enc_hook=str)


_ENCODER = msgspec.json.Encoder(enc_hook=_as_string)
_PYTHONS_ENCODER = json.JSONEncoder(
    ensure_ascii=False,
    separators=(",", ":"),
    default=lambda value: msgspec.to_builtins(value, enc_hook=_as_string),
)


class Parquet(CleanedFormat):
    libraries = ("pyarrow",)
    has_typed_columns = True

    def schema_of(self, file: InputFile, redactor: RecordRedactor | None) -> str | None:
        if (schema := input_format(file).schema(file)) is None:
            return None
        if redactor is None:
            return _as_text(schema)
        # The schema would keep such a name, and the values under its redacted form would be lost.
        columns = [f"{field.name}: {field.type}" for field in schema]
        if redactor.redact_value(columns) != columns:
            raise BertDataError(
                f"{file}: the name of a column, or of a field in one, is to be redacted",
                f"rename it, or {_WRITE_JSON_INSTEAD}",
            )
        return _as_text(redactor.redact_schema(schema))

    def encode(self, rows: list[Any]) -> bytes:
        # The column types are known only once all rows have been seen.
        buffer = io.BytesIO()
        pickler = pickle.Pickler(buffer, 5)
        # pyarrow takes nanoseconds only as integers.
        pickler.dispatch_table = dict.fromkeys(NANOSECOND_TYPES, _reduce_to_nanoseconds)
        pickler.dump(rows)
        return buffer.getvalue()

    def common_schema(self, subject: object, pieces: Sequence[Piece]) -> str:
        arrow = import_extra("pyarrow", "parquet")
        schemas = [_from_text(it) for it in dict.fromkeys(piece.schema for piece in pieces) if it]
        if untyped := [piece for piece in pieces if not piece.schema]:
            shape = common_shape(untyped)
            _check_shape(subject, shape)
            schemas.append(arrow.schema(_arrow_type(arrow, shape)))
        if len(schemas) == 1:
            return _as_text(schemas[0])
        try:
            schema = arrow.unify_schemas(schemas, promote_options="permissive")
        except arrow.ArrowException as error:
            raise BertDataError(
                f"{subject}: its files give a column types that Parquet cannot join ({error})",
                f"give each a [[source]] table of its own, or {_USE_JSON}",
            ) from error
        # What one file's metadata and constraints say need not hold for the others.
        return _as_text(arrow.schema(field.with_nullable(True) for field in schema))

    def write(
        self, subject: str, schema: str | None, pieces: Sequence[Piece], file: NewFile
    ) -> None:
        arrow = import_extra("pyarrow", "parquet")
        parquet = import_extra("pyarrow.parquet", "parquet")
        columns = _from_text(schema or "")
        try:
            with parquet.ParquetWriter(
                file, columns, compression="zstd", write_page_checksum=True
            ) as writer:
                for group in _row_groups(pieces):
                    tables = [_table(arrow, subject, columns, piece) for piece in group]
                    writer.write_table(arrow.concat_tables(tables).combine_chunks())
        except arrow.ArrowNotImplementedError as error:
            raise BertDataError(
                f"{subject}: Parquet cannot hold its rows ({error})", _WRITE_JSON_INSTEAD
            ) from error


def _reduce_to_nanoseconds(value: Any) -> tuple[type, tuple[int]]:
    return int, (value.total_nanoseconds,)


def _check_shape(subject: object, shape: Shape) -> None:
    faults = [
        (
            shapes.MIXED,
            f"values of several types, integers of over 64 bits, over {shapes.MOST_FIELDS} keys "
            f"or over {shapes.MAX_DEPTH} levels of nesting",
        ),
        (shapes.BROKEN_STRING, "half of a surrogate pair"),
        ({}, "only empty objects"),
    ]
    for wanted, fault in faults:
        for path in shapes.paths_of(shape, wanted):
            where = f"the field {path!r} has" if path else "its rows have"
            raise BertDataError(f"{subject}: {where} {fault}, which Parquet cannot hold", _USE_JSON)


def _arrow_type(arrow: Any, shape: Shape) -> Any:
    if isinstance(shape, list):
        return arrow.list_(_arrow_type(arrow, shape[0]))
    if isinstance(shape, dict):
        return arrow.struct([(name, _arrow_type(arrow, inner)) for name, inner in shape.items()])
    return arrow.type_for_alias(shapes.type_name(shape))


def _table(arrow: Any, subject: str, schema: Any, piece: Piece) -> Any:
    rows = pickle.loads(piece.file.path.read_bytes())
    columns = []
    for field in schema:
        try:
            columns.append(arrow.array([row.get(field.name) for row in rows], field.type))
        except (arrow.ArrowException, ValueError, TypeError, OverflowError) as error:
            raise BertDataError(
                f"{subject}: the field {field.name!r} has a value that Parquet cannot hold as "
                f"{field.type} ({type(error).__name__})",
                _WRITE_JSON_INSTEAD,
            ) from error
    return arrow.Table.from_arrays(columns, schema=schema)


def _row_groups(pieces: Sequence[Piece]) -> Iterator[list[Piece]]:
    group: list[Piece] = []
    size = rows = 0
    for piece in pieces:
        size, rows = size + piece.bytes, rows + piece.rows
        if group and (size > _GROUP_BYTES or rows > _GROUP_ROWS):
            yield group
            group, size, rows = [], piece.bytes, piece.rows
        group.append(piece)
    yield group


def _as_text(schema: Any) -> str:
    return base64.b64encode(schema.serialize()).decode()


def _from_text(text: str) -> Any:
    arrow = import_extra("pyarrow", "parquet")
    return arrow.ipc.read_schema(arrow.py_buffer(base64.b64decode(text)))


FORMATS: dict[str, CleanedFormat] = {"jsonl": JsonLines(), "parquet": Parquet()}
