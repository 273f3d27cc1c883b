"""Finding URLs, with all of their path and query."""

import regex

from bert_data.readers.redaction.context import FieldCues, Spans
from bert_data.readers.redaction.top_level_domains import INTERNATIONAL_TLD

_ALPHANUMERIC = r"0-9\p{Latin}\p{Greek}\p{Cyrillic}\p{Inherited}"
_HOST_CHARACTERS = rf"{_ALPHANUMERIC}._~:@%\-"
_PATH_CHARACTERS = rf"{_HOST_CHARACTERS}/?\#!$&'*+,;=|^"
_URL = regex.compile(
    rf"""
    (?: (?i: https? | s?ftps? | (?<![a-z0-9]) [a-z][a-z0-9+]{{1,15}}+ (?<!https?|ftps?) ) :\\?/\\?/
        (?: [\w.%\-]{{0,64}}+ : [^\s/@<>]{{1,128}}+ @ )?
        (?: \[[0-9A-Fa-f:.]{{2,45}}\] | \w++(?=[.\-]\w) | [{_ALPHANUMERIC}] )
      | (?<![0-9\p{{Latin}}@]) (?i:www)\.[\w\-]{{1,63}}+\.
        (?: {INTERNATIONAL_TLD} | [{_ALPHANUMERIC}] )
    )
    (?: [{_HOST_CHARACTERS}]
        (?: (?<=[.\-]) (?: \w++(?=/|\.(?:[a-z]|{INTERNATIONAL_TLD})) | {INTERNATIONAL_TLD} ) )?
    )*+
    (?: (?=[/?\#]|\\/)
        # Other scripts belong to the URL where a name starts. Elsewhere the sentence continues,
        (?: [{_PATH_CHARACTERS}] (?: (?<=[/=_\#])(?![A-Za-z0-9])\w++ )?
          | \\/
          | \( [\w{_PATH_CHARACTERS}]*+ \) | \{{ [\w%.,:"\-]*+ \}}
          | \[ (?: [\w%.,\-] | \[[\w%.,\-]*+\] )*+ \]?+ (?!\()
          # unless more of the path or another query parameter follows.
          | (?: (?!\p{{ASCII}})[\w\p{{So}}] ){{1,32}}+ (?=[A-Za-z0-9/])
          | (?!") (?: (?!://)[^\s<>] ){{1,200}}? [&?] [\w%.\[\]\-]{{1,64}}+ =
        )*+
    )?
    """,
    regex.VERBOSE,
)
_TRAILING_PUNCTUATION = ".,;:!?'*|^"


def find_urls(line: str, cues: FieldCues) -> Spans:
    for match in _URL.finditer(line):
        yield match.start(), match.start() + len(match[0].rstrip(_TRAILING_PUNCTUATION))
