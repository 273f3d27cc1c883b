"""Recognizing markup that would be read as prose, for warnings."""

import re
from typing import NamedTuple

from bert_data.config.settings import CorpusSettings

MAX_MARKUP_FRACTION = 0.2  # of the sampled rows or lines, without a warning
_SAMPLED_CHARACTERS = 2000


class Markup(NamedTuple):
    name: str
    pattern: re.Pattern[str]
    min_matches: int  # Fewer may be a mention.
    hint: str

    def occurs_in(self, text: str) -> bool:
        return len(self.pattern.findall(text, 0, _SAMPLED_CHARACTERS)) >= self.min_matches

    def format_warning(self, fraction: float, unit: str, settings: CorpusSettings) -> str:
        hint = self.hint.format(strip_html=settings.spell("strip_html"))
        return (
            f"{fraction:.0%} of a sample of its {unit} have {self.name}, which are read as words; "
            f"{hint}"
        )


_HTML = Markup(
    "HTML tags",
    re.compile(r"</(?:p|div|span|a|b|i|em|strong|li|td|h[1-6])>|<(?:br|p) ?/?>", re.IGNORECASE),
    2,
    "{strip_html} removes them",
)
_WIKI = Markup(
    "wiki links or templates",
    re.compile(
        r"""
        \[\[ [^\W\d] [^\[\]|\n,]{0,100}+ (?: \| [^\[\]\n]{1,200}+ )? \]\]  # a link
        | \{\{ (?! [a-z_]++\}\} ) [^\W\d] [^{}|\n.]{1,60}+ (?: \}\} | \n?\s?\| )  # a template
        | \[ (?: include | youtube ) \(  # Namuwiki's macros
        | ^ ={2,6} [^=\n]{1,100}+ ={2,6} $  # a heading
        """,
        re.VERBOSE | re.MULTILINE,
    ),
    1,
    "convert the text first, as WikiExtractor or mwparserfromhell does for MediaWiki",
)


def list_unexpected_markup(settings: CorpusSettings) -> list[Markup]:
    """List the kinds of markup to warn of under `settings`."""
    if settings.verbatim or not settings.format_check:
        return []
    return [_WIKI] if settings.strip_html else [_HTML, _WIKI]
