"""Replacing e-mail addresses, URLs and personal numbers by placeholders such as `<email>`.

Cheap prefilters select lines, and each kind's detector searches a normalized copy of those. Every
lookaround and every retry is bounded, so any text takes linear time.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from bert_data.readers.redaction.account_numbers import find_cards, find_resident_numbers
from bert_data.readers.redaction.context import NO_CUES, FieldCues, Spans
from bert_data.readers.redaction.emails import find_emails
from bert_data.readers.redaction.ip_addresses import find_ip_addresses
from bert_data.readers.redaction.normalization import INVISIBLE, SEPARATORS, NormalizedLine
from bert_data.readers.redaction.phones import find_phones
from bert_data.readers.redaction.urls import find_urls

# A replacement changes the context of its neighbours, so a line is searched again.
_MAX_PASSES = 8


def redact(
    text: str,
    kinds: tuple[str, ...],
    counts: dict[str, int] | None = None,
    cues: FieldCues = NO_CUES,
) -> str:
    """Replace each match of `kinds` in `text`, and add the number of matches by kind to `counts`.

    If `text` is the value of a field, `cues` are those of the field's name.

    >>> redact("010-1234-5678로 연락 주세요.", ("email", "phone"))
    '<phone>로 연락 주세요.'
    """
    counts = {} if counts is None else counts
    detectors, prefilters = _select_detectors(kinds, cues)
    line_spans = {
        span
        for prefilter in prefilters
        if prefilter.substring in text
        for span in _find_lines(prefilter.pattern, text)
    }
    if not line_spans:
        return text
    pieces: list[str] = []
    offset = 0
    for start, stop in sorted(line_spans):
        pieces += text[offset:start], _redact_line(text[start:stop], detectors, cues, counts)
        offset = stop
    return "".join([*pieces, text[offset:]])


class _Prefilter(NamedTuple):
    """A pattern that is fast to search for, and a substring that all of its matches contain."""

    pattern: re.Pattern[str]
    substring: str = ""


class _Detector(NamedTuple):
    kind: str
    find: Callable[[str, FieldCues], Spans]
    prefilters: tuple[_Prefilter, ...]  # A line that matches none of them is not searched.


@cache
def _select_detectors(
    kinds: tuple[str, ...], cues: FieldCues
) -> tuple[list[_Detector], set[_Prefilter]]:
    """Return the detectors of `kinds`, and the union of their prefilters."""
    detectors = [
        detector._replace(prefilters=(*detector.prefilters, _ANY_DIGIT))
        if detector.kind in cues.named_kinds
        else detector
        for detector in _DETECTORS
        if detector.kind in kinds
    ]
    return detectors, {prefilter for detector in detectors for prefilter in detector.prefilters}


def _find_lines(pattern: re.Pattern[str], text: str) -> Spans:
    stop = 0
    while match := pattern.search(text, stop):
        stop = text.find("\n", match.end())
        stop = len(text) if stop < 0 else stop
        yield text.rfind("\n", 0, match.start()) + 1, stop


def _redact_line(
    line: str, detectors: list[_Detector], cues: FieldCues, counts: dict[str, int]
) -> str:
    detectors = [detector for detector in detectors if _passes_prefilter(detector, line)]
    # An invisible character may be inside a match, or be all that separates two.
    for skips_invisible in (True, False) if _HAS_INVISIBLE.search(line) else (False,):
        normalized = NormalizedLine(line, skips_invisible)
        for _ in range(_MAX_PASSES):
            previous_line = line
            for kind, find, _ in detectors:
                if spans := list(find(normalized.text, cues)):
                    counts[kind] = counts.get(kind, 0) + len(spans)
                    line = normalized.replace_spans(spans, f"<{kind}>")
                    normalized = NormalizedLine(line, skips_invisible)
            if line is previous_line:
                break
    return line


def _passes_prefilter(detector: _Detector, line: str) -> bool:
    return any(
        substring in line and pattern.search(line) for pattern, substring in detector.prefilters
    )


def _compile_prefilters(*patterns_and_substrings: tuple[str, str]) -> tuple[_Prefilter, ...]:
    return tuple(
        _Prefilter(re.compile(pattern), substring) for pattern, substring in patterns_and_substrings
    )


_HAS_INVISIBLE = re.compile(f"[{INVISIBLE}]")
_ANY_DIGIT = _Prefilter(re.compile(r"\d"))
_SEVEN_DIGITS = _compile_prefilters((rf"\d(?:[{SEPARATORS}{INVISIBLE}]{{0,3}}+\d){{6}}", ""))
_OCTET = rf"[\d{INVISIBLE}]{{1,5}}"

# In the order of application: a URL may contain an address, and an address a number.
_DETECTORS = (
    _Detector(
        "url",
        find_urls,
        _compile_prefilters(
            (rf":[\\{INVISIBLE}]?/", "/"),
            (r"\.(?<=[Ww]{3}\.)", "."),
            ("：／／", "／"),
            ("ｗｗｗ", "ｗ"),
        ),
    ),
    _Detector("email", find_emails, _compile_prefilters(("@", "@"), ("＠", "＠"), ("%40", "%"))),
    _Detector(
        "ip",
        find_ip_addresses,
        _compile_prefilters(
            (rf"\.{_OCTET}\.{_OCTET}\.{_OCTET}", "."),
            (rf"．{_OCTET}．{_OCTET}．{_OCTET}", "．"),
            (":[0-9A-Fa-f]{0,4}:", ":"),
        ),
    ),
    _Detector("rrn", find_resident_numbers, _SEVEN_DIGITS),
    _Detector("card", find_cards, _SEVEN_DIGITS),
    _Detector("phone", find_phones, _SEVEN_DIGITS),
)
