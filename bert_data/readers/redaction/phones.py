"""Finding phone numbers.

Patterns propose candidates, since the country of a text is unknown. `phonenumbers` validates those
whose country is known, from a calling code or from a distinctive format.
"""

import re
from collections.abc import Callable

import phonenumbers

from bert_data.readers.redaction.context import Confidence, FieldCues, Spans, compile_cue
from bert_data.readers.redaction.numbers import NumberFinder, compile_format, extract_digits

_YEAR = "(?:1[89]|20)[0-9]{2}"
_DATE = (
    rf"{_YEAR}([-./])[01][0-9]\1[0-3][0-9]\b.*"
    rf"|[0-3]?[0-9]([-./])[0-3]?[0-9]\2(?:{_YEAR}\b.*|[0-9]{{2}} .*)"
)
# A date, a range of years, or a list of decimals.
_DATE_OR_DECIMAL = re.compile(
    rf"{_DATE}|(?:[0-9]{{2}} )?{_YEAR}(?: ?[-/] ?| ){_YEAR}"
    r"|\+?[0-9]+\.[0-9]+(?:[- ][0-9]+(?:\.[0-9]+)?)*"
)
_THOUSANDS = re.compile(r"\+?[0-9]{1,3}(?:[ .][0-9]{3})+")
_AFTER_GROUP = re.compile("(?<=[0-9][ .])")
_BEFORE_GROUP = re.compile(" {1,2}[0-9]")
_AFTER_DIGIT = re.compile("(?<=[0-9])")
# A two-digit cell of a table, as opposed to a part of an adjacent French number.
_FRENCH_NUMBER = "0[1-9](?: [0-9]{2}){4}"
_AFTER_PAIR = re.compile(rf"(?<=[0-9]{{2}} )(?<![^ ][0-9]{{2}} )(?<!{_FRENCH_NUMBER} )")
_BEFORE_PAIR = re.compile(rf" (?!{_FRENCH_NUMBER})[0-9]{{2}} [0-9]")
_WHOIS_FORMAT = re.compile(r"\+[0-9]{1,3}\.[0-9]{9,12}")
_DOTTED_LOCAL_NUMBER = re.compile(r"[0-9]{3,4}\.[0-9]{4}")
_ROUND_SUFFIX = "00000"
_MAX_LOTTERY_NUMBER = 59
_MIN_DIGITS, _MIN_NATIONAL_DIGITS, _MIN_INTERNATIONAL_DIGITS, _MAX_DIGITS = 7, 9, 10, 15
_MAX_NATIONAL_DIGITS = 12


def find_phones(line: str, cues: FieldCues) -> Spans:
    if "phone" in cues.named_kinds and (match := _WHOLE_FIELD.fullmatch(line)):
        return iter([match.span("number")])
    return _find_in_text(line, cues)


def _is_valid(number: str, region: str | None = None) -> bool:
    """Whether `number` is in the numbering plan of its calling code, or else of `region`."""
    try:
        return phonenumbers.is_valid_number(phonenumbers.parse(number, region))
    except phonenumbers.NumberParseException:
        return False


def _rate_international(match: re.Match[str]) -> Confidence:
    number = match[0]
    digit_count = len(extract_digits(number))
    if digit_count < _MIN_DIGITS:
        return Confidence.NONE
    if _DATE_OR_DECIMAL.fullmatch(number) and not _WHOIS_FORMAT.fullmatch(number):
        return Confidence.NONE
    if _is_valid(re.sub("^00", "+", number)):
        return Confidence.MEDIUM if number.isdigit() else Confidence.VALIDATED
    # It may be mistyped, or newer than the numbering plan.
    is_sum = _AFTER_DIGIT.match(match.string, match.start())
    is_long_enough = digit_count >= _MIN_INTERNATIONAL_DIGITS
    if not is_long_enough or is_sum or number.isdigit() or _is_other_number(match):
        return Confidence.LOW
    return Confidence.HIGH


def _rate_national(match: re.Match[str]) -> Confidence:
    number = match[0]
    groups = re.findall("[0-9]+", number)
    digit_count = sum(map(len, groups))
    if not _MIN_NATIONAL_DIGITS <= digit_count <= _MAX_NATIONAL_DIGITS or _is_other_number(match):
        return Confidence.NONE
    if all(len(group) == 2 for group in groups):
        is_lottery = groups == sorted(groups) and int(groups[-1]) <= _MAX_LOTTERY_NUMBER
        line, (start, stop) = match.string, match.span()
        is_table = _AFTER_PAIR.match(line, start) or _BEFORE_PAIR.match(line, stop)
        return Confidence.LOW if is_lottery or is_table else Confidence.HIGH
    if len(groups) == 2 and len(groups[1]) < 5:  # a postal code, such as 02134-1234
        return Confidence.LOW
    return Confidence.MEDIUM if "/" in number else Confidence.HIGH


def _rate_unseparated(match: re.Match[str]) -> Confidence:
    digits = match[0]
    checksum = sum(position * int(digit) for position, digit in enumerate(digits, 1))
    is_isbn = len(digits) == 10 and checksum % 11 == 0
    is_isbn = is_isbn or match.string.endswith("978-", 0, match.start())
    is_binary = max(digits) == "1"
    return Confidence.LOW if is_isbn or is_binary else Confidence.MEDIUM


def _rate_in_region(region: str) -> Callable[[re.Match[str]], Confidence]:
    """Return a function that rates a match by the numbering plan of `region`."""

    def rate(match: re.Match[str]) -> Confidence:
        number = match[0]
        if number.isdigit():
            is_plausible = not number.endswith(_ROUND_SUFFIX) and _is_valid(number, region)
            return Confidence.MEDIUM if is_plausible else Confidence.LOW
        line, (start, stop) = match.string, match.span()
        has_neighbour = _AFTER_GROUP.match(line, start) or _BEFORE_GROUP.match(line, stop)
        is_in_table = has_neighbour and number.replace(" ", "").isdigit()
        return Confidence.LOW if is_in_table and not _is_valid(number, region) else Confidence.HIGH

    return rate


def _rate_any_digits(match: re.Match[str]) -> Confidence:
    if not _MIN_DIGITS <= len(extract_digits(match[0])) <= _MAX_DIGITS:
        return Confidence.NONE
    is_plausible = _DOTTED_LOCAL_NUMBER.fullmatch(match[0]) or not _is_other_number(match)
    return Confidence.LOW if is_plausible else Confidence.NONE


def _is_other_number(match: re.Match[str]) -> bool:
    """Whether `match` is a date, a decimal, or the end of a number with thousands separators."""
    if _THOUSANDS.fullmatch(match[0]):
        is_round = extract_digits(match[0]).endswith(_ROUND_SUFFIX)
        return is_round or bool(_AFTER_GROUP.match(match.string, match.start()))
    return bool(_DATE_OR_DECIMAL.fullmatch(match[0]))


_GAP = r"(?: [ ]?[-/][ ]? | [ ]{1,2} | \. )"
# A field that is named as a phone number, and holds nothing else.
_WHOLE_FIELD = re.compile(
    rf"\s*+(?!{_DATE})(?P<number>[+(]{{0,2}}[0-9](?:[- ()./]{{0,3}}+[0-9]){{4,16}}+)\s*"
)

# A group of one digit is taken only if a longer one follows, since it may start the next phrase.
_MORE_DIGITS = rf"(?: [0-9] | {_GAP} [0-9] (?=[-. ]?[0-9]{{2}}|[0-9]) )"

_find_in_text = NumberFinder(
    "phone",
    [
        compile_format(
            rf"""(?:\+[ ]?|00)1 {_GAP}? \(?[0-9]{{3}}\)? {_GAP}? [0-9]{{3}} {_GAP}? [0-9]{{4}}
              | (?: (?:\+[ ]?|00)[2-9][0-9]{{0,2}} | \((?:\+|00)[1-9][0-9]{{0,2}}\) )
                (?: [- ]?\([0-9]{{1,4}}\) )? {_GAP}? [0-9] {_MORE_DIGITS}{{3,12}}""",
            _rate_international,
        ),
        # North America
        compile_format(
            r"(?: 1[-. ]? )? \([1-9][0-9]{2}\) [- ]? [0-9]{3} [-. ]? [0-9]{4}",
            lambda match: Confidence.HIGH,
        ),
        compile_format(
            rf"(?: 1[-. ] )? [2-9][0-9]{{2}} {_GAP} [0-9]{{3}} (?!/){_GAP} [0-9]{{4}}",
            _rate_in_region("US"),
        ),
        # Most other countries dial 0 before the area code.
        compile_format(
            rf"""(?: \(0[1-9][0-9]{{0,3}}\) {_GAP}? | 0[1-9][0-9]{{0,4}} (?: {_GAP} | \)[ ]? ) )
                [0-9]{{2,8}} (?: (?: [ ]-[ ] | [-. ] ) [0-9]{{2,4}} ){{0,3}}""",
            _rate_national,
        ),
        compile_format("0[1-9][0-9]{8,9}", _rate_unseparated),
        # Korean mobiles, Thai landlines, Chinese mobiles, and Russian and Brazilian numbers
        compile_format("010 (?: [-._~ ]{0,3} [0-9]{4} ){2}", lambda match: Confidence.HIGH),
        compile_format("82 [- ]? 0?10 (?: [- ]? [0-9]{4} ){2}", _rate_in_region("KR")),
        compile_format(r"0 ([- ]) [2-7][0-9]{3} \1 [0-9]{4}", _rate_in_region("TH")),
        compile_format(
            r"(?:86[- ]?)? 1[3-9][0-9] ([- ]?) [0-9]{4} \1 [0-9]{4}", _rate_in_region("CN")
        ),
        compile_format(
            r"""(?: [78][- ]? )? (?: \([0-9]{3}\)[ ]? | [0-9]{3}[- ] ) [0-9]{3} (?:-[0-9]{2}){2}
              | [78][ ]? \(?[3489][0-9]{2}\)? [ ] [0-9]{3} (?:[ ][0-9]{2}){2} | [78]9[0-9]{9}""",
            _rate_in_region("RU"),
        ),
        compile_format(r"\([1-9]{2}\)[ ]? [2-9][0-9]{3,4}-[0-9]{4}", _rate_in_region("BR")),
        # Anything else, after a cue
        compile_format(
            rf"""(?<![0-9][-. ]) (?: \+?(?:[0-9]{{1,3}}[ ]?)? \([0-9][0-9 -]{{0,5}}\)[- ]? | \+ )?
                [0-9] {_MORE_DIGITS}{{4,14}}""",
            _rate_any_digits,
        ),
    ],
    compile_cue(
        "phone",
        r"\b(?:call|text|reach|contact|ring) [ ] (?:me|us|him|her|them) (?:[ ](?:at|on))?",
        r"\b(?:call|dial|my[ ]number) | 致电 | 拨打",
    ),
    min_length=_MIN_DIGITS,
)
