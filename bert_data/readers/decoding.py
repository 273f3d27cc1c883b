"""From a file's bytes to UTF-8 lines that end in LF."""

import codecs
import io
from collections.abc import Iterable, Iterator
from itertools import chain

from bert_data.config.settings import CorpusSettings
from bert_data.errors import BertDataError
from bert_data.readers.format_checks import check_bytes
from bert_data.readers.input_files import InputFile
from bert_data.readers.notes import ReadingNotes

MAX_LINE_BYTES = 64 << 20
BLOCK_BYTES = 1 << 20

ANY_UTF8 = CorpusSettings(format_check=False, nfc=False)


# Python's own error handlers do not count. Ours leaves a mark for each invalid byte: surrogates,
# which valid text never decodes to.
_MARKING = "bert-data-marking"
_FIRST_INVALID, _NEXT_INVALID = "\udc00", "\udc01"


def _mark_invalid_bytes(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return _FIRST_INVALID + _NEXT_INVALID * (error.end - error.start - 1), error.end


codecs.register_error(_MARKING, _mark_invalid_bytes)


class TextDecoder:
    """An incremental decoder that counts the bytes that --encoding-errors drops or replaces."""

    def __init__(self, settings: CorpusSettings, notes: ReadingNotes) -> None:
        self._is_strict = settings.encoding_errors == "strict"
        errors = "strict" if self._is_strict else _MARKING
        self._decoder = codecs.getincrementaldecoder(settings.encoding)(errors)
        self._replacement = "\ufffd" if settings.encoding_errors == "replace" else ""
        self._notes = notes

    def decode(self, data: bytes, final: bool) -> str:
        text = self._decoder.decode(data, final)
        if self._is_strict or _FIRST_INVALID not in text:
            return text
        self._notes.count("invalid_bytes", text.count(_FIRST_INVALID) + text.count(_NEXT_INVALID))
        return text.replace(_NEXT_INVALID, "").replace(_FIRST_INVALID, self._replacement)


def decode_lines(
    input_file: InputFile, settings: CorpusSettings, notes: ReadingNotes | None = None
) -> Iterator[bytes]:
    """Stream a file as blocks of whole lines, whatever its encoding and line ends."""
    return whole_lines(input_file, transcode(input_file, settings, notes or ReadingNotes()))


def transcode(
    input_file: InputFile,
    settings: CorpusSettings,
    notes: ReadingNotes,
    keep_line_ends: bool = False,
) -> Iterator[bytes]:
    """Stream a file as blocks of UTF-8, in which lines end in LF unless their ends are kept."""
    decoder = TextDecoder(settings, notes)
    newlines = io.IncrementalNewlineDecoder(None, translate=not keep_line_ends)
    line = 1
    at_start = True
    for number, block in enumerate(chain(input_file.blocks(BLOCK_BYTES), [b""])):
        if number == 0:
            check_bytes(input_file, block, settings)
        try:
            text = newlines.decode(decoder.decode(block, final=not block), final=not block)
            utf8 = (text.removeprefix("\ufeff") if at_start else text).encode()
        except UnicodeError as error:
            raise _undecodable(input_file, line, error, settings.encoding) from error
        at_start = at_start and not text
        line += utf8.count(b"\n")
        yield utf8


def _undecodable(
    input_file: InputFile, line: int, error: UnicodeError, encoding: str
) -> BertDataError:
    cause = str(error)
    if isinstance(error, UnicodeDecodeError):
        before = error.object[: error.start].decode(encoding, "ignore").encode()
        line += len((before + b".").splitlines()) - 1
        cause = f"byte 0x{error.object[error.start]:02X}"
    return BertDataError(
        f"{input_file}, line {line}: not valid {encoding.upper()} ({cause})",
        "name the file's encoding with --encoding (such as cp949, cp1252 or utf-16; if the files "
        "differ, in a table for each with --sources), or pass over a few bad bytes with "
        "--encoding-errors ignore or replace",
    )


def whole_lines(input_file: InputFile, blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Regroup blocks so that each ends in LF."""
    line = 1
    unfinished = bytearray()
    for block in blocks:
        first_end = block.find(b"\n")
        if len(unfinished) + (len(block) if first_end < 0 else first_end) > MAX_LINE_BYTES:
            raise BertDataError(
                f"{input_file}, line {line}: longer than the limit of {MAX_LINE_BYTES >> 20} MB",
                "check that this is a text file, and break the line up",
            )
        finished, newline, rest = block.rpartition(b"\n")
        if newline:
            yield b"".join((unfinished, finished, newline))
            line += block.count(b"\n")
            unfinished.clear()
        unfinished += rest
    if unfinished:
        yield bytes(unfinished) + b"\n"


def each_line(blocks: Iterable[bytes]) -> Iterator[str]:
    for block in blocks:
        yield from block.decode().split("\n")[:-1]
