"""The search that resident, card and phone numbers share."""

import re
import string
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from bert_data.readers.redaction.context import Confidence, FieldCues, Spans, get_context

# Formats are tried only within runs of digits and separators. ISO dates are skipped for speed.
_DIGIT_RUN = re.compile(
    r"""(?=[0-9+(])
    (?: (?:19|20)[0-9]{2}-[01][0-9]-[0-3][0-9](?![0-9])
      | (?P<run> [+(]{0,2} [ ]? [0-9] (?: [- ()./_~]{0,3}+ [0-9] ){6,}+ )
    )""",
    re.VERBOSE,
)
_HYPHEN_AND_DIGIT = re.compile("-[0-9]")
# As in "1-010-1234-5678".
_AFTER_LIST_MARKER = re.compile("(?<=[1-9]-)(?<![0-9-]..)0[1-9]")
_AFTER_ISO_DATE = re.compile("(?<=(?:19|20)[0-9]{2}-[01][0-9]-[0-3][0-9]-)")
# An extension, or a card's expiry date or security code.
_SHORT_SUFFIX = re.compile("(?:(?:-[0-9]{1,2}){1,2}|-[0-9]{3})(?!-?[0-9])")
# This format is distinctive enough to be found within any longer number.
_KOREAN_MOBILE = re.compile(r"010([-.])[1-9][0-9]{3}\1[0-9]{4}")
_NON_DIGIT = re.compile("[^0-9]")

_PUBLICATION_CUE = re.compile(
    r"\b(?:isbn|issn|ean|doi|pmid|oclc|imei)(?:-1[03]| no| number)?[ .:#]{0,3}$"
    r"|\b10\.[0-9]{4,9}/\S*$"
)
_URL_PREFIX = re.compile(r"://\S*$")
_LIST_SEPARATOR = re.compile(r" ?(?:[,;/|、，]|or|and|또는|或)? ?")
_HEX_PREFIX = re.compile("[0-9a-f-]*$")
_HEX_SUFFIX = re.compile("[0-9A-Fa-f-]{0,40}")
_MIXED_HEX = re.compile("[0-9][A-Fa-f]|[A-Fa-f][0-9]")
_MIN_HASH_LENGTH = 32


class NumberFormat(NamedTuple):
    """One way to write a number, and the function that rates a match of it."""

    pattern: re.Pattern[str]
    rate: Callable[[re.Match[str]], Confidence]


def compile_format(pattern: str, rate: Callable[[re.Match[str]], Confidence]) -> NumberFormat:
    """Compile a verbose `pattern` that matches no part of a longer integer, price or percentage."""
    bounded = rf"(?=[0-9+(]) (?:(?=[+(])|(?<![0-9$€£¥₩])) (?:{pattern}) (?![0-9%])"
    return NumberFormat(re.compile(bounded, re.VERBOSE), rate)


def extract_digits(text: str) -> str:
    return _NON_DIGIT.sub("", text)


class _Candidate(NamedTuple):
    start: int
    stop: int
    confidence: Confidence
    is_joined_before: bool
    is_joined_after: bool


@dataclass(frozen=True)
class NumberFinder:
    """Finds the numbers of one kind, from left to right."""

    kind: str
    formats: Sequence[NumberFormat]
    cue: re.Pattern[str]
    min_length: int

    def __call__(self, line: str, cues: FieldCues) -> Spans:
        offset = 0
        has_cue = False
        for start, stop, confidence, *_ in self._find_candidates(line):
            if start < offset:
                continue
            context = get_context(line, start)
            if _PUBLICATION_CUE.search(context) or _is_in_hash(line, start, stop, context):
                continue
            # A cue holds for a whole list, as in "Tel: 555-0143, 555-0144".
            continues_list = has_cue and _LIST_SEPARATOR.fullmatch(line, offset, start)
            if continues_list or self.kind in cues.named_kinds or self.cue.search(context):
                threshold = Confidence.LOW
            elif self.kind in cues.unlikely_kinds or _URL_PREFIX.search(context):
                threshold = Confidence.HIGH
            else:
                threshold = Confidence.MEDIUM
            if confidence >= threshold:
                offset, has_cue = stop, threshold is Confidence.LOW
                yield start, stop

    def _find_candidates(self, line: str) -> Iterator[_Candidate]:
        """Yield the candidates in order of `start`, and the best first for each."""

        def get_sort_key(candidate: _Candidate) -> tuple[int, bool, int, int]:
            splits_next_number = bool(_HYPHEN_AND_DIGIT.match(line, candidate.stop))
            return candidate.start, splits_next_number, -candidate.confidence, -candidate.stop

        for run in _DIGIT_RUN.finditer(line):
            if len(run["run"] or "") >= self.min_length:
                candidates = [
                    _Candidate(*match.span(), confidence, *_find_joins(match))
                    for pattern, rate in self.formats
                    for match in _find_all_matches(pattern, run)
                    if (confidence := rate(match))
                ]
                yield from sorted(_drop_fragments(candidates), key=get_sort_key)


def _find_all_matches(pattern: re.Pattern[str], run: re.Match[str]) -> Iterator[re.Match[str]]:
    """Yield the matches of `pattern` in `run`, also those that overlap or omit the last groups."""
    line, start = run.string, run.start()
    while match := pattern.search(line, start, run.end() + 1):
        start = match.start()
        while match:
            yield match
            match = pattern.match(line, start, start + len(match[0].rstrip(string.digits)))
        start += 1


def _find_joins(match: re.Match[str]) -> tuple[bool, bool]:
    """Return whether `match` continues in more digits before it, and after it, as a decimal does.

    A separator other than its own is a boundary, as in the list item "1.212-555-0143".
    """
    line, number, (start, stop) = match.string, match[0], match.span()
    if _KOREAN_MOBILE.fullmatch(number):
        return False, False
    separators = {"."} if number.lstrip("+").isdigit() else {"-", "."}.intersection(number)
    before, after = line[max(0, start - 2) : start], line[stop : stop + 2]
    is_joined_before = number[0].isdigit() and before[:1].isdigit() and before[1:] in separators
    is_joined_after = after[:1] in separators and after[1:].isdigit()
    has_prefix = _AFTER_LIST_MARKER.match(line, start) or _AFTER_ISO_DATE.match(line, start)
    has_suffix = _SHORT_SUFFIX.match(line, stop)
    return is_joined_before and not has_prefix, is_joined_after and not has_suffix


def _drop_fragments(candidates: list[_Candidate]) -> list[_Candidate]:
    """Drop the candidates that are part of a longer number, such as a serial number.

    They stay if all of that number is a sequence of candidates that need no cue.
    """
    anchored: list[_Candidate] = []
    stops: set[int] = set()
    for candidate in sorted(candidates, key=attrgetter("start")):
        is_confident = candidate.confidence >= Confidence.MEDIUM
        if not candidate.is_joined_before or (is_confident and candidate.start - 1 in stops):
            anchored.append(candidate)
            if is_confident:
                stops.add(candidate.stop)
    kept: list[_Candidate] = []
    starts: set[int] = set()
    for candidate in reversed(anchored):
        is_confident = candidate.confidence >= Confidence.MEDIUM
        if not candidate.is_joined_after or (is_confident and candidate.stop + 1 in starts):
            kept.append(candidate)
            if is_confident:
                starts.add(candidate.start)
    return kept


def _is_in_hash(line: str, start: int, stop: int, context: str) -> bool:
    """Whether the digits at `start:stop` are part of a hexadecimal hash or a UUID."""
    prefix, suffix = _HEX_PREFIX.search(context), _HEX_SUFFIX.match(line, stop)
    assert prefix and suffix  # Both match the empty string.
    hex_run = prefix[0] + line[start:stop] + suffix[0]
    return len(hex_run) >= _MIN_HASH_LENGTH and bool(_MIXED_HEX.search(hex_run))
