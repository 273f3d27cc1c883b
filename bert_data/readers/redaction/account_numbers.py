"""Finding payment card numbers and Korean resident registration numbers."""

import datetime
import re

from bert_data.readers.redaction.context import Confidence, compile_cue
from bert_data.readers.redaction.numbers import NumberFinder, compile_format, extract_digits

# pandas writes an integer as 123.0 if its column has a missing value.
_FLOAT_SUFFIX = r"(?:\.0)?"

_RESIDENT_WEIGHTS = (2, 3, 4, 5, 6, 7, 8, 9, 2, 3, 4, 5)
_MAX_BIRTH_YEAR = 2050  # not the current year, so that the result is deterministic


def _rate_resident_number(match: re.Match[str]) -> Confidence:
    digits = match["birth_date"].zfill(6) + match["serial"]
    year = (1900 if digits[6] in "1256" else 2000) + int(digits[:2])
    try:
        datetime.date(year, int(digits[2:4]), int(digits[4:6]))
    except ValueError:
        return Confidence.LOW
    if year > _MAX_BIRTH_YEAR or len(match["birth_date"]) < 6:
        return Confidence.LOW
    if "-" in match[0]:
        return Confidence.HIGH
    if " " in match[0]:
        return Confidence.MEDIUM
    # Numbers issued since 2020 have no check digit, so it only tells bare digits from a bar code.
    total = sum(
        int(digit) * weight for digit, weight in zip(digits, _RESIDENT_WEIGHTS, strict=False)
    )
    return Confidence.MEDIUM if (11 - total % 11) % 10 == int(digits[-1]) else Confidence.LOW


find_resident_numbers = NumberFinder(
    "rrn",
    [
        compile_format(
            # As an integer, a birth date from 2000 to 2009 loses its leading zeros.
            r"(?P<birth_date> [0-9]{6} | [0-9]{3,5}(?=[0-9]{7}) ) [ ]?-?[ ]?"
            rf"(?P<serial> [1-8][0-9]{{6}} ) {_FLOAT_SUFFIX}",
            _rate_resident_number,
        )
    ],
    compile_cue("rrn", r"(?: 주민 | 외국인[ ]?등록 | \brrn\b | resident ) [^<>0-9]*"),
    min_length=10,
)

# Prefixes and lengths: nearly every card has 16 digits, except American Express and Diners Club.
_COMMON_CARD = re.compile(
    r"(?=.{16}$)(?:2[2-7]|[3-6]|8[126]|9[478])|(?=.{15}$)3[47]|(?=.{14}$)3[0689]|(?=.{17,19}$)62"
)
# The other lengths of Visa, Maestro, JCB and Mir, which bar codes and 64-bit ids have too.
_RARE_CARD = re.compile(
    r"(?=.{13}$|.{18,19}$)4|(?=.{12,19}$)(?:5[06-8]|6)"
    r"|(?=.{15}$)(?:1800|2131)|(?=.{17,19}$)(?:35|220)"
)
_ROUND_NUMBERS = re.compile("(?:[0-9]{2}00 ?)+")
_GROUPS_BEFORE = re.compile(r"(?:\b[0-9]{4} )*$")
_GROUPS_AFTER = re.compile(r"(?: [0-9]{4}\b){0,4}")
_SPACED_CARD_LENGTH = len("4111 1111 1111 1111 ")
_MIN_TABLE_CELLS = 3  # beside a candidate. An expiry date or a PIN is fewer.


def _rate_card(match: re.Match[str]) -> Confidence:
    number = match[0].removesuffix(".0")
    digits = extract_digits(number)
    if not _passes_luhn(digits):  # After a cue, a mistyped number is still private.
        return Confidence.LOW
    if " " in number and (_ROUND_NUMBERS.fullmatch(number) or _is_in_table(match)):
        return Confidence.LOW
    if _COMMON_CARD.match(digits):
        return Confidence.HIGH
    if _RARE_CARD.match(digits):
        return Confidence.MEDIUM if number.isdigit() else Confidence.HIGH
    return Confidence.LOW


def _passes_luhn(digits: str) -> bool:
    doubled = (sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    return (sum(map(int, digits[::-2])) + sum(doubled)) % 10 == 0


def _is_in_table(match: re.Match[str]) -> bool:
    """Whether `match` is in a row of four-digit numbers, other than those of an adjacent card."""
    line, (start, stop) = match.string, match.span()
    before = _GROUPS_BEFORE.search(line, max(0, start - _SPACED_CARD_LENGTH), start)
    after = _GROUPS_AFTER.match(line, stop)
    assert before and after  # Both match the empty string.
    neighbours = extract_digits(before[0]), extract_digits(after[0])
    if any(_COMMON_CARD.match(digits) and _passes_luhn(digits) for digits in neighbours):
        return False
    return sum(map(len, neighbours)) >= 4 * _MIN_TABLE_CELLS


_GAP = r"(?: [ ]-[ ] | [ ]{1,2} | [-./_] )"
find_cards = NumberFinder(
    "card",
    [
        compile_format(
            rf"""[0-9]{{12,19}} {_FLOAT_SUFFIX}
              | [0-9]{{4}} (?: {_GAP}[0-9]{{4}} ){{2}}
                {_GAP} (?: [0-9]{{4}} (?:{_GAP}[0-9]{{1,3}})? | [0-9]{{1,3}} )
              | [0-9]{{4}} {_GAP} [0-9]{{6}} {_GAP} [0-9]{{4,5}}
              | [0-9]{{4}} {_GAP} [0-9]{{4}} {_GAP} [0-9]{{5}}
              | 4[0-9]{{3}} (?: {_GAP}[0-9]{{3}} ){{3}}
              | [0-9]{{8}} [- ] [0-9]{{8}}
              | 62[0-9]{{4}} [ ] [0-9]{{13}}""",
            _rate_card,
        )
    ],
    compile_cue("card"),
    min_length=12,
)
