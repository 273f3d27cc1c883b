"""Parsing the numbers, dates and booleans that tables store as text, for `--where`."""

import datetime
import re
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Literal, NamedTuple

import regex

DecimalSeparator = Literal["point", "comma"]
DateOrder = Literal["dmy", "mdy", "ymd"]

PLAIN_NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,4})?")

_CACHE_SIZE = 4096  # A column repeats its values.
_CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|JPY|CNY|KRW|CHF|INR|CAD|AUD|zł|kr|[원円元]"
_FORMATTED_NUMBER = regex.compile(
    rf"""
    (?P<parenthesis>\()? (?P<sign>[-+\u2212])? (?:(?:{_CURRENCY})\s?)? (?P<sign>[-+\u2212])?
    (?P<digits>[\d.,](?:[\d.,'\u2019\s]*[\d.,])?) (?P<exponent>[eE][-+]?\d{{1,4}})?
    (?:\s?(?:(?P<percent>%)|{_CURRENCY}))? (?(parenthesis)\)|(?P<sign>-)?)
    """,
    regex.VERBOSE,
)
# Groups have three digits. In India, all but the last have two.
_DIGITS = (
    r"(?=.?\d)(?P<integer>\d*|(?!0)\d{1,3}(?P<group>[%s'\u2019\s])"
    r"(?:(?:\d{3}(?P=group))*|(?:\d{2}(?P=group))+)\d{3})(?:[%s](?P<fraction>\d*))?"
)
_DIGITS_BY_SEPARATOR: dict[DecimalSeparator, re.Pattern[str]] = {
    "point": re.compile(_DIGITS % (",", ".")),
    "comma": re.compile(_DIGITS % (".", ",")),
}
_FROM_FULL_WIDTH = str.maketrans("．，＋－％", ".,+-%")
_INFINITY = re.compile(r"[-+]?inf(?:inity)?", re.IGNORECASE)

_BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "wahr", "vrai", "verdadero"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "falsch", "faux", "falso"), False),
}

_ISO_DATE_START = re.compile(r"\d{4}-\d\d-\d\d|\d{8}(?:T|\Z)")
_TIME = re.compile(
    r"(?<!\d)T?(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r"(?:\s?(?P<meridiem>[ap])\.?m\b\.?)?\s?(?P<utc>Z|UTC|GMT)?(?P<offset>[-+]\d\d(?::?\d\d)?)?",
    re.IGNORECASE,
)
_DATE_TOKEN = re.compile(r"(\d+)(?:st|nd|rd|th|[년월일年月日])?|([^-/.,\s\d]+)")
_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july", "august", "september"),
    *("october", "november", "december"),
)
_MONTHS = {name[:end]: month for month, name in enumerate(_MONTH_NAMES, 1) for end in (3, 4, None)}
_WEEKDAY = re.compile(r"(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?")
_MAX_DATE_LENGTH = 64
_FIRST_TWO_DIGIT_YEAR = 1969  # as in POSIX strptime


class ParsedNumber(NamedTuple):
    """The value of a number under each decimal separator that it is valid for."""

    values: dict[DecimalSeparator, Decimal]
    is_percent: bool = False


class ParsedDate(NamedTuple):
    year: int
    month: int
    day: int
    time: datetime.time | None = None

    @classmethod
    def from_date(cls, date: datetime.date) -> ParsedDate:
        time = date.timetz() if isinstance(date, datetime.datetime) else None
        return cls(date.year, date.month, date.day, time)

    def to_datetime(self) -> datetime.datetime:
        return datetime.datetime.combine(datetime.date(*self[:3]), self.time or datetime.time())


@lru_cache(_CACHE_SIZE)
def parse_number(text: str) -> ParsedNumber | None:
    """Parse a number with optional digit groups, and a currency or percent sign.

    >>> parse_number("$1,200").values
    {'point': Decimal('1200'), 'comma': Decimal('1.200')}
    """
    if text.isdecimal() or _INFINITY.fullmatch(text):
        return ParsedNumber(dict.fromkeys(_DIGITS_BY_SEPARATOR, Decimal(text)))
    match = _FORMATTED_NUMBER.fullmatch(text.translate(_FROM_FULL_WIDTH))
    if not match or len(match.captures("sign")) + bool(match["parenthesis"]) > 1:
        return None
    sign = "-" if match["parenthesis"] or match["sign"] in ("-", "\u2212") else ""
    values = {}
    for separator, pattern in _DIGITS_BY_SEPARATOR.items():
        if digits := pattern.fullmatch(match["digits"]):
            integer = digits["integer"].replace(digits["group"] or " ", "")
            fraction, exponent = digits["fraction"] or "", match["exponent"] or ""
            values[separator] = Decimal(f"{sign}{integer}.{fraction}{exponent}")
    return ParsedNumber(values, bool(match["percent"])) if values else None


def parse_boolean(text: str) -> bool | None:
    return _BOOLEANS.get(text.lower())


def parse_time(text: str) -> datetime.time | None:
    """Parse a time of day, such as `9:30 PM` or `21:30:00+09:00`."""
    if not (match := _TIME.fullmatch(text)):
        return None
    hour = int(match["hour"])
    if match["meridiem"] and hour <= 12:
        hour = hour % 12 + 12 * (match["meridiem"].lower() == "p")
    seconds = f"{match['second'] or '00'}.{match['fraction'] or '0'}"
    zone = match["offset"] or ("Z" if match["utc"] else "")
    with suppress(ValueError):
        return datetime.time.fromisoformat(f"{hour:02}:{match['minute']}:{seconds}{zone}")
    return None


def parse_dates(text: str, date_order: DateOrder | None = None) -> tuple[ParsedDate, ...]:
    """Return every date that `text` can mean. `date_order` applies where the text allows several.

    >>> [date[:3] for date in parse_dates("01/02/2021")]
    [(2021, 2, 1), (2021, 1, 2)]
    """
    if _ISO_DATE_START.match(text):
        with suppress(ValueError):
            return (ParsedDate.from_date(datetime.datetime.fromisoformat(text)),)
    return _parse_localized_dates(text, date_order) if len(text) <= _MAX_DATE_LENGTH else ()


@lru_cache(_CACHE_SIZE)
def _parse_localized_dates(text: str, date_order: DateOrder | None) -> tuple[ParsedDate, ...]:
    time = None
    if match := _TIME.search(text):
        if (time := parse_time(match[0])) is None:
            return ()
        text = f"{text[: match.start()]} {text[match.end() :]}"
    tokens = [
        digits or word
        for digits, word in _DATE_TOKEN.findall(text.lower())
        if not _WEEKDAY.fullmatch(word)
    ]
    if len(tokens) != 3:
        return ()
    orders: tuple[DateOrder, ...]
    if (len(tokens[0]) == 4 and tokens[0].isdecimal()) or "년" in text or "年" in text:
        orders = ("ymd",)
    elif tokens[0] in _MONTHS:
        orders = ("mdy",)
    elif tokens[1] in _MONTHS:
        orders = ("ymd",) if date_order == "ymd" and len(tokens[2]) <= 2 else ("dmy",)
    else:
        orders = (date_order,) if date_order else ("dmy", "mdy", "ymd")
    dates = (_build_date(dict(zip(order, tokens, strict=True)), time) for order in orders)
    return tuple(filter(None, dates))


def _build_date(tokens: dict[str, str], time: datetime.time | None) -> ParsedDate | None:
    """Build a date from the tokens under `y`, `m` and `d`. Return None if it is invalid."""
    if len(tokens["y"]) not in (2, 4) or len(tokens["d"]) > 2:
        return None
    with suppress(ValueError, OverflowError):
        year = int(tokens["y"])
        if len(tokens["y"]) == 2:
            year = _FIRST_TWO_DIGIT_YEAR + (year - _FIRST_TWO_DIGIT_YEAR) % 100
        date = datetime.date(year, _MONTHS.get(tokens["m"]) or int(tokens["m"]), int(tokens["d"]))
        return ParsedDate(date.year, date.month, date.day, time)
    return None
