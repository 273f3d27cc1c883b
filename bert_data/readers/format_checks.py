"""Checking that the start of a file fits the format and encoding that it is read in.

Nothing here guesses a format. It only refuses or warns, and names the option to use.
"""

import logging
import re

from bert_data.config.settings import CorpusSettings
from bert_data.errors import BertDataError
from bert_data.io import remote
from bert_data.readers.input_files import InputFile
from bert_data.readers.markup_detection import MAX_MARKUP_FRACTION, list_unexpected_markup

HEAD_BYTES = 16 << 10

_OVERRIDE = "(--no-format-check reads it as it is)"
_COMPRESSED = "give its name the suffix {}, or unpack it first"
_SIGNATURES = {
    rb"\x1f\x8b\x08": ("gzip data", _COMPRESSED.format(".gz")),
    rb"BZh\d1AY&SY": ("bzip2 data", _COMPRESSED.format(".bz2")),
    rb"\xfd7zXZ": ("xz data", _COMPRESSED.format(".xz")),
    rb"\x28\xb5\x2f\xfd": ("zstd data", _COMPRESSED.format(".zst")),
    rb"PAR1\x15": ("a Parquet file", "use --input-format parquet"),
    rb"PK\x03\x04": (
        "a zip archive or an office document",
        "name an archive .zip, or save a document as plain text or CSV",
    ),
    rb"(?s:.{257})ustar[ \0]": ("a tar archive", "give its name the suffix .tar"),
    rb"7z\xbc\xaf\x27\x1c|Rar!\x1a\x07": ("a 7-Zip or RAR archive", "unpack it first"),
    rb"ARROW1\0|\xff{4}(?s:.{4})\x10\0\0\0": ("an Arrow file", "use --input-format arrow"),
    rb"%PDF-\d|\{\\rtf1": ("a PDF or RTF document", "save it as plain text"),
    rb"version https://git-lfs\.github\.com/spec/v1\r?\noid ": (
        "a Git LFS pointer",
        "fetch the file itself with `git lfs pull`",
    ),
    rb"WARC/\d+\.\d+\r?\n|filedesc://": (
        "a web archive (WARC, WET or WAT) with headers around each page",
        "extract the pages' text to JSON Lines first, with datatrove's WarcReader, or with warcio "
        "and trafilatura",
    ),
    rb"(<\?xml[^>]*>\s*)?<mediawiki xmlns": (
        "a MediaWiki dump",
        "extract its articles with WikiExtractor first",
    ),
}
_JSON_OBJECT = re.compile(rb'(\[\s*)?\{\s*"[^"\n]*"\s*:')
_HTML = re.compile(
    rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*|<!--.*?-->\s*)?<(!doctype\s+html|html[\s>])", re.I | re.S
)
_NAME_THE_FILES = ", or if it lists a folder, name the files or a glob of them"
_WIKIEXTRACTOR = re.compile(rb"<doc\s+\w+=|<doc>")
_ARTICLE = re.compile(
    rb'<doc id="\d+"( revid="\d*")? url="[^"]*" title="|\{[^\n]*?"url": "[^"]*\?curid=\d+"'
)

_log = logging.getLogger(__name__)


def checked_head(input_file: InputFile, settings: CorpusSettings) -> bytes:
    with input_file.open() as file:
        head = file.read(HEAD_BYTES)
    check_bytes(input_file, head, settings)
    return head


def check_bytes(input_file: InputFile, head: bytes, settings: CorpusSettings) -> None:
    """Refuse a file that is not text, or in another encoding. `head` is its undecoded start."""
    if not (settings.format_check and settings.is_first_reading):
        return
    head = head[:HEAD_BYTES]
    for signature, (kind, fix) in _SIGNATURES.items():
        if re.match(signature, head):
            raise BertDataError(f"{input_file}: this is {kind}, not text", f"{fix} {_OVERRIDE}")
    if _HTML.match(head):
        _check_page(input_file, settings)
    if settings.encoding.startswith(("utf-16", "utf-32")):
        _check_byte_order(input_file, head.decode(settings.encoding, "replace"))
        return
    has_utf16_mark = head.startswith((b"\xff\xfe", b"\xfe\xff"))
    if has_utf16_mark or head.count(0) > max(1, len(head) // 10):
        raise BertDataError(
            f"{input_file}, line 1: this is UTF-16 or a binary file, not "
            f"{settings.encoding.upper()}",
            f"if it is text, pass --encoding utf-16, utf-16-le or utf-16-be {_OVERRIDE}",
        )
    is_utf8 = b"\xef\xbf\xbd" not in head.decode(errors="replace").encode()[:-3]
    if is_utf8 and not head[:-3].isascii() and not settings.encoding.startswith("utf-8"):
        _log.warning(
            f"{input_file}: looks like UTF-8, which --encoding {settings.encoding} will garble; "
            "leave that option out for this file"
        )
    if settings.encoding_errors != "strict":
        text = head.decode(settings.encoding, "replace")
        if text.count("\ufffd") > max(4, len(text) // 10):
            _log.warning(
                f"{input_file}: much of it is not valid {settings.encoding.upper()}, and is lost; "
                "name its real encoding with --encoding"
            )


def _check_page(input_file: InputFile, settings: CorpusSettings) -> None:
    """Refuse a page of HTML, unless it is stripped whole, or is wanted as it stands."""
    other_fix = _NAME_THE_FILES if remote.is_web(input_file.path) else ""
    if not settings.strip_html and not settings.verbatim:
        raise BertDataError(
            f"{input_file}: this is HTML, whose markup would be read as prose",
            "pass --strip-html, or extract the main text first, with a tool such as "
            f"trafilatura{other_fix} {_OVERRIDE}",
        )
    if settings.strip_html and input_file.format != "html" and settings.document_end != "file":
        raise BertDataError(
            f"{input_file}: this is HTML, but is not named .html, so it would be cut into pieces",
            f"pass --input-format html{other_fix} {_OVERRIDE}",
        )


def _check_byte_order(input_file: InputFile, text: str) -> None:
    """Refuse UTF-16 whose bytes are swapped: a space is then U+2000, and LF is U+0A00."""
    if text.count("\u2000") + text.count("\u0a00") > text.count(" ") + text.count("\n"):
        raise BertDataError(
            f"{input_file}, line 1: its byte order seems to be the other one",
            f"swap -le and -be in --encoding {_OVERRIDE}",
        )


def check_text(input_file: InputFile, head: bytes, settings: CorpusSettings) -> None:
    """Refuse a file that is about to be read as plain text, but is not. `head` is in UTF-8."""
    if not (settings.format_check and settings.is_first_reading) or settings.reads_source_code:
        return
    if found := other_format(head):
        kind, option = found
        raise BertDataError(
            f"{input_file}, line 1: this looks like {kind}, not plain text",
            f"use --input-format {option} {_OVERRIDE}",
        )
    if not (settings.join_lines or settings.verbatim) and _is_hard_wrapped(head[:HEAD_BYTES]):
        _log.warning(
            f"{input_file}: its lines seem to be wrapped at a fixed width, in mid-sentence; "
            "use --input-format paragraphs --join-lines, and for a book --document-end file"
        )
    _warn_of_markup(input_file, head[:HEAD_BYTES], settings)


def _warn_of_markup(input_file: InputFile, head: bytes, settings: CorpusSettings) -> None:
    lines = list(filter(str.strip, head.decode(errors="ignore").splitlines()))
    for markup in list_unexpected_markup(settings):
        line_count = sum(map(markup.occurs_in, lines))
        if line_count > MAX_MARKUP_FRACTION * len(lines):
            warning = markup.format_warning(line_count / len(lines), "lines", settings)
            _log.warning(f"{input_file}: {warning}")


def is_wikiextractor_output(head: bytes) -> bool:
    """Whether a file starts with an article's id and URL, exactly as WikiExtractor writes them."""
    return bool(_ARTICLE.match(head.removeprefix(b"\xef\xbb\xbf").lstrip()))


def other_format(head: bytes) -> tuple[str, str] | None:
    """The name of the format that a file seems to have, and its value for --input-format."""
    head = head[:HEAD_BYTES].removeprefix(b"\xef\xbb\xbf").lstrip()
    if _WIKIEXTRACTOR.match(head):
        return "wikiextractor output", "wikiextractor"
    if not _JSON_OBJECT.match(head):
        return None
    if head.startswith(b"[") or head.partition(b"\n")[0].strip() == b"{":
        return "JSON", "json"
    if b"wiki?curid=" in head[:300]:
        return "JSON Lines", "jsonl, or --input-format wikiextractor to drop the titles"
    return "JSON Lines", "jsonl"


def _is_hard_wrapped(head: bytes) -> bool:
    """Whether most lines are nearly as long as the longest, and end in a letter."""
    lines = [line.decode(errors="ignore").rstrip() for line in head.splitlines() if line.strip()]
    if len(lines) < 30:
        return False
    width = sorted(map(len, lines))[-3]
    full = [line for line in lines if len(line) > 0.8 * width and line[-1].isalpha()]
    # Text without any punctuation says nothing about where its sentences end.
    has_inner_stops = sum(". " in line for line in full) > len(full) / 10
    return 40 <= width <= 130 and has_inner_stops and len(full) > 0.4 * len(lines)
