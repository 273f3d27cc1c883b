"""Guesses which spaces a text did not have, for tokenizers that keep no record of them.

BERT's tokenizer makes a word of each punctuation mark and ideograph, so `a,b` and `a , b` have the
same ids. Such text is shown with the spacing that is usual in its script.
"""

import regex

# Scripts that have no spaces between words, as the inside of a character class.
_KANA = r"\p{scx=Hiragana}\p{scx=Katakana}"
_LIKE_THAI = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
UNSPACED_SCRIPTS = rf"\p{{Han}}{_KANA}{_LIKE_THAI}"

_WIDE_PUNCTUATION = r"\u3001-\u3003\u3008-\u301f\uff01-\uff0f\uff1a-\uff1f\uff5f-\uff65"
# BERT takes every ASCII symbol for punctuation.
_PUNCTUATION = r"\p{P}$+<=>^`|~"

# Each pattern matches just one space. Straight quotes keep theirs, as they may open or close.
_AT_PUNCTUATION = regex.compile(
    "|".join(
        [
            r" (?=[\p{Pe}\p{Terminal_Punctuation}%…”])",
            r"(?<=[\p{Ps}¿¡]) ",
            r"(?<=“) (?=[^“„]*”)| (?=“)(?<=„[^“”]*)",  # “ opens in English, and closes in German
            r"(?<=\w) (?=[-/·] \w)|(?<=\w [-/·]) (?=\w)",  # well-known, and/or
            r" (?=['’] (?:[stdm]|re|ve|ll)\b)|(?<=['’]) (?=(?:[stdm]|re|ve|ll)\b)",  # it's
            r"(?<=\d [.:]) (?=\d)|(?<=\d ,) (?=\d{3}\b)",  # 3.14, 9:30 and 1,000
            rf" (?=[{_WIDE_PUNCTUATION}])|(?<=[{_WIDE_PUNCTUATION}]) ",
            rf"(?<=[{UNSPACED_SCRIPTS}]) (?=[{_PUNCTUATION}])",
            rf"(?<=[{_PUNCTUATION}]) (?=[{UNSPACED_SCRIPTS}])",
        ]
    )
)
_WITHIN_QUOTED_CHINESE = regex.compile(
    rf"(?<=\p{{Han}}) (?=[\p{{Han}}{_KANA}])|(?<=[{_KANA}]) (?=\p{{Han}})"
)
# The brackets are those of [UNK], which is most likely an ideograph too.
_WITHIN_CHINESE = regex.compile(r"(?<=[\p{Han}\]>]) | (?=[\p{Han}\[<])")
_CHINESE_WORD = regex.compile(rf"(?<!\S)[\p{{Han}}{_KANA}]")
_OTHER_WORD = regex.compile(rf"(?<!\S)(?![\p{{Han}}{_KANA}])\p{{L}}")


def at_punctuation(text: str) -> set[int]:
    """The offsets of the spaces that punctuation does not usually have.

    >>> sorted(at_punctuation("yes , ( no )"))
    [3, 7, 10]
    """
    return {space.start() for space in _AT_PUNCTUATION.finditer(text)}


def at_ideographs(text: str) -> set[int]:
    """The offsets of the spaces that Chinese and Japanese do not have.

    Where another language quotes a few ideographs, the spaces around the quotation stay.
    """
    is_chinese = len(_CHINESE_WORD.findall(text)) > len(_OTHER_WORD.findall(text))
    pattern = _WITHIN_CHINESE if is_chinese else _WITHIN_QUOTED_CHINESE
    return {space.start() for space in pattern.finditer(text)}
