"""Checking language codes, and the table of the languages that can be identified.

The sentence splitter silently uses English rules for an unknown code, and the identifier would
never find one.
"""

import re
from collections.abc import Iterable

from bert_data.config.options import flag
from bert_data.errors import UsageError

# Common mistakes: names, and "kr", which is Korea's code as a country but Kanuri's as a language.
_MISTAKES = {
    "english": "en",
    "korean": "ko",
    "chinese": "zh",
    "japanese": "ja",
    "german": "de",
    "kr": "ko",
}

# The languages that can be identified, by script. A script's name is the first word of its letters'
# Unicode names, except that KANA covers both hiragana and katakana.
LANGUAGES_BY_SCRIPT = {
    script: frozenset(codes.split())
    for script, codes in {
        "LATIN": (
            "ace af an az bcl br bs ca crh cs cy da de en eo es et eu ext ff fi fo fr fy ga gcf "
            "gcr gd gl gn gom guw ha hr ht hu id ig is it jv kab ki ku la lb lg lij ln lt ltg lv "
            "mg ms mt nl nn no nso oc om pcm pl pt qu ro rw se sk sl sn so sq sr st sv sw tk tl "
            "tr uz vec vi vo wa xh yo zu"
        ),
        "CYRILLIC": "ba be bg kk ky mk mn ru sr tg tt uk uz",
        "ARABIC": "ar ary arz ckb fa ps ug ur uzs",
        "DEVANAGARI": "gom hi mr ne sa",
        "CJK": "ja ko wuu yue zh",
        "BENGALI": "as bn",
        "ARMENIAN": "hy",
        "ETHIOPIC": "am",
        "GEORGIAN": "ka",
        "GREEK": "el",
        "GUJARATI": "gu",
        "GURMUKHI": "pa",
        "HANGUL": "ko",
        "HEBREW": "he",
        "KANA": "ja",
        "KANNADA": "kn",
        "KHMER": "km",
        "LAO": "lo",
        "MALAYALAM": "ml",
        "MYANMAR": "my",
        "ORIYA": "or",
        "SINHALA": "si",
        "TAMIL": "ta",
        "TELUGU": "te",
        "THAANA": "dv",
        "THAI": "th",
        "TIBETAN": "bo",
    }.items()
}
IDENTIFIABLE = frozenset().union(*LANGUAGES_BY_SCRIPT.values())
# Codes for which the identifier has another.
_IDENTIFIED_AS = {"nb": "no", "fil": "tl", "iw": "he", "in": "id"}
_MACROLANGUAGE_MEMBERS = {"sh": ("bs", "hr", "sr")}


def language_code(tag: str, option: str = "language") -> str:
    """The code that Wikipedia uses for a tag such as `pt-BR`. Refuses any other kind of code."""
    code = re.split("[-_]", tag.lower())[0]
    meant = _MISTAKES.get(code) or _usual_code(code)
    if meant != code:
        raise UsageError(
            f"{flag(option)} {tag!r} is not the ISO 639 code that Wikipedia uses",
            f"use {meant}" if meant else "use one such as en, ko, zh, ja or de",
        )
    return code


def normalize_kept_languages(tags: Iterable[str]) -> tuple[str, ...]:
    """The sorted codes for the tags of `--keep-language`, with a macrolanguage as its members."""
    codes = (language_code(tag, "keep_language") for tag in tags)
    members = (_MACROLANGUAGE_MEMBERS.get(code, [code]) for code in codes)
    return tuple(sorted(set().union(*members)))


def check_identifiable(codes: Iterable[str]) -> None:
    """Raise a UsageError for a code of `--keep-language` that no document could be given."""
    for code in codes:
        if code not in IDENTIFIABLE:
            alias = _IDENTIFIED_AS.get(code)
            raise UsageError(
                f"--keep-language {code!r} is not one of the {len(IDENTIFIABLE)} languages that "
                "can be identified",
                f"use {alias}"
                if alias
                else "label the documents with another identifier and select them with --where, "
                f"or use one of {' '.join(sorted(IDENTIFIABLE))}",
            )


def _usual_code(code: str) -> str | None:
    if code == "en":  # The default, which is not worth loading the tables for.
        return code
    if not re.fullmatch("[a-z]{2,3}", code):
        return None
    from langcodes import Language, tag_is_valid

    if len(code) == 3:
        short = Language.get(code).language or code
        return short if len(short) == 2 else code
    if tag_is_valid(code):
        return code
    is_country = tag_is_valid(f"und-{code}")
    return Language.get(f"und-{code}").maximize().language if is_country else None
