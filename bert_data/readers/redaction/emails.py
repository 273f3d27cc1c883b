"""Finding e-mail addresses in any script."""

import regex

from bert_data.readers.redaction.context import FieldCues, Spans, get_context
from bert_data.readers.redaction.top_level_domains import ASCII_TLDS, INTERNATIONAL_TLD

# These scripts put words directly beside an address, so a change of script is a boundary.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_SPACED = rf"[[\w%+\-]--{_UNSPACED}]"
_FLAGS = regex.VERBOSE | regex.VERSION1

_DOMAIN = regex.compile(
    rf"""
    (?:@|%40)
    (?: (?P<host>
          (?: [A-Za-z0-9\-]{{1,63}}+\. ){{1,8}} (?&ascii_tld) (?![\w\-]{{0,63}}+\.(?&any_tld))
        | (?: [\w\-]{{1,63}}+\. ){{1,8}} (?&any_tld)
        )
      | \[ [0-9.]{{7,15}} \]
    )
    (?(DEFINE)
      (?P<ascii_tld> (?i:xn--[a-z0-9\-]{{2,59}}+) | [A-Za-z]{{2,24}}+ )
      (?P<any_tld> (?&ascii_tld) | (?i:{INTERNATIONAL_TLD}) )
    )
    """,
    _FLAGS,
)
# It is matched backwards from the @, which avoids an attempt at every word.
_LOCAL_PART = regex.compile(
    rf"""
        " [^"@<>\r]{{1,62}} "
      | (?: {_SPACED}+ [._\-] )? (?: {_UNSPACED}+ [._\-] )* {_UNSPACED}+
        (?: [0-9]{{1,4}} | _{_SPACED}+ )?
      | {_SPACED}+ (?: [.'’] {_SPACED}+ )* \.?
    """,
    _FLAGS | regex.REVERSE,
)
_MAX_LOCAL_PART_LENGTH = 128
_FILE_SUFFIXES = {"png", "jpg", "jpeg", "gif", "svg", "webp", "js", "css"}  # as in icon@2x.png
_ARRAY_ATTRIBUTES = {
    *("weight", "weights", "bias", "kernel", "grad", "values", "matrix", "coef", "conj"),
    *("transpose", "permute", "reshape", "view", "unsqueeze", "squeeze", "float", "inverse"),
}
_MISTYPED_TLD = regex.compile("(?:com|net|org|edu|gov){e<=1}|cmo|ocm|nte|ogr")
_CODE_BEFORE = regex.compile(r"(?: [-+*/]?= |\breturn |\w\()[^\"':]*$")
_MAX_VARIABLE_LENGTH = 2
_MIN_CODE_SIGNALS = 2  # Each alone also occurs with an address, as in `to = john@example.cpm`.


def find_emails(line: str, cues: FieldCues) -> Spans:
    offset = 0
    for domain in _DOMAIN.finditer(line):
        window_start = max(offset, domain.start() - _MAX_LOCAL_PART_LENGTH)
        local_part = _LOCAL_PART.match(line, window_start, domain.start())
        if local_part and not (domain["host"] and _is_code(local_part, domain)):
            offset = domain.end()
            yield local_part.start(), offset


def _is_code(local_part: regex.Match[str], domain: regex.Match[str]) -> bool:
    """Whether a candidate is a file name or a matrix product, such as `x@self.weight`.

    An unknown top-level domain alone does not decide it, since `gmail.con` is a typo.
    """
    first_label, *labels = domain["host"].lower().split(".")
    line = domain.string
    code_signal_count = sum(
        [
            len(local_part[0]) <= _MAX_VARIABLE_LENGTH,
            line.startswith(("(", "[", "_"), domain.end()),
            bool(_CODE_BEFORE.search(get_context(line, local_part.start()))),
        ]
    )
    if first_label == "self":
        return labels[0] != "com" and (code_signal_count > 0 or labels[-1] not in ASCII_TLDS)
    if any(label in ASCII_TLDS or not label.isascii() for label in labels):
        return False
    if labels[-1] in _FILE_SUFFIXES or labels[-1] in _ARRAY_ATTRIBUTES:
        return True
    return code_signal_count >= _MIN_CODE_SIGNALS and not _MISTYPED_TLD.fullmatch(labels[-1])
