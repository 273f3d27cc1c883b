"""Telling a navigation menu from the other texts that have short lines.

A menu is a list of names. Tables, code, chats, recipes and verse have lines as short, but each has
a syntax that a menu lacks. Spaces are optional in the patterns, since decoding a store moves them.
"""

import re
from collections import Counter
from collections.abc import Sequence

_CELL_SEPARATOR = re.compile(r"[\n\r\u2028\u2029›•｜]|(?<!\|)\|(?!\|)")

_END_LENGTH = 100

_MIN_TABLE_ROWS = 3
_TABLE_ROW = re.compile(r"^\|.*\|.*\|$")
_TABLE_DELIMITER = re.compile(r"^[|: ]*(- ?){3}[-: ]*\|[-|: ]*$")

# A document has a syntax if this many of its cells, and this fraction, match its pattern.
_MIN_SYNTAX_CELLS, _MIN_SYNTAX_FRACTION = 3, 1 / 3
_CODE = re.compile(
    r"""
    # An assignment, a call, an index, a block, or a statement's end or keyword.
      \w\ ?[-+*/:!<>]?\ ?=\ ?[^\s=] | \w\((?!\d+\)) | \w\[ | [{}] | [;:]$
    | ^(return|if|else|elif|for|while|do|done|then|fi|end|def|try|break|continue|pass|import)\b
    """,
    re.VERBOSE,
)
_CHAT_OR_RECIPE = re.compile(
    r"""
    # An utterance: a speaker, a closing mark, or a Korean sentence ending or emoticon. The endings
    # that many nouns have too count only in a phrase.
      ^[^\s:]{1,20}\ ?:\ ?[^\s/\d] | [?!~…？！～]$
    | ([다요죠까네냐야아어워와해봐줘게걸데군나써응음넹ㄱ-ㅣ] | \ .*[니자지래고서함임])[.\s]*$
    # An ingredient: an amount before its name, or an amount and a unit after it.
    | ^[-*\s]*(\d{1,3}|[¼-¾⅐-⅞])([./\-–]\d+)?(\ ?[^\W\d]+\ [^\W\d]|\ [^\W\d])
    | [^\W\d][\s:：,]*(\d{1,3}|[¼-¾⅐-⅞])([./\-–]\d+)?\ ?[^\W\d]{1,5}$
    """,
    re.VERBOSE,
)

# A menu has fewer sentences, or they are less of its characters. A copyright notice is none.
_MIN_SENTENCES, _MIN_SENTENCE_FRACTION = 2, 1 / 3
_SENTENCE = re.compile(r"(?!.*(©|\d{4}))((\S+ ){3,}.*\.|.{6,}。)$")

# Classical Chinese verse has a meter, or long lines. A menu may too, but names parts of its site.
_IDEOGRAPHS = re.compile(r"[\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]+")
_MIN_METER, _MIN_METRICAL_FRACTION, _MIN_MEAN_IDEOGRAPHS = 3, 0.7, 4
_SITE_TERM = re.compile("[页頁网網]|我[们們]|登[录錄入]|公司|[产產]品|新[闻聞]|服[务務]|情[报報]")


def is_menu(text: str) -> bool:
    """Whether a document whose lines and cells are short has none of the syntax of other texts.

    >>> is_menu("Home | News | About us"), is_menu("2 eggs\\n1 cup flour\\nSalt")
    (True, False)
    """
    if is_code_or_table(text):
        return False
    lines, cells = _split_lines(text), _split_cells(text)
    return not (_has_syntax(_CHAT_OR_RECIPE, cells) or _has_sentences(cells) or _is_verse(lines))


def is_code_or_table(text: str) -> bool:
    return _is_table(_split_lines(text)) or _has_syntax(_CODE, _split_cells(text))


def _split_lines(text: str) -> list[str]:
    return _strip_and_truncate(text.splitlines())


def _split_cells(text: str) -> list[str]:
    return _strip_and_truncate(_CELL_SEPARATOR.split(text))


def _strip_and_truncate(parts: Sequence[str]) -> list[str]:
    """The non-empty parts. A long one keeps only its two ends, which bounds the patterns' work."""
    stripped = (part for part in map(str.strip, parts) if part)
    return [part[:_END_LENGTH] + part[_END_LENGTH:][-_END_LENGTH:] for part in stripped]


def _is_table(lines: Sequence[str]) -> bool:
    column_counts = Counter(line.count("|") for line in lines if _TABLE_ROW.match(line))
    has_equal_rows = max(column_counts.values(), default=0) >= _MIN_TABLE_ROWS
    return has_equal_rows or any(map(_TABLE_DELIMITER.match, lines))


def _has_syntax(pattern: re.Pattern[str], cells: Sequence[str]) -> bool:
    match_count = sum(bool(pattern.search(cell)) for cell in cells)
    return match_count >= max(_MIN_SYNTAX_CELLS, _MIN_SYNTAX_FRACTION * len(cells))


def _has_sentences(cells: Sequence[str]) -> bool:
    lengths = [len(cell) for cell in cells if _SENTENCE.match(cell)]
    min_length = _MIN_SENTENCE_FRACTION * sum(map(len, cells))
    return len(lengths) >= _MIN_SENTENCES and sum(lengths) >= min_length


def _is_verse(lines: Sequence[str]) -> bool:
    unspaced_lines = ["".join(line.split()).rstrip("，。、；") for line in lines]
    lengths = [len(line) for line in unspaced_lines if _IDEOGRAPHS.fullmatch(line)]
    min_line_count = _MIN_METRICAL_FRACTION * len(lines)
    if len(lengths) < min_line_count or any(map(_SITE_TERM.search, unspaced_lines)):
        return False
    [(meter, line_count)] = Counter(lengths).most_common(1)
    has_meter = meter >= _MIN_METER and line_count >= min_line_count
    return has_meter or sum(lengths) >= _MIN_MEAN_IDEOGRAPHS * len(lengths)
