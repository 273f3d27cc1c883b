"""Splitting paragraphs into sentences: sentencex, with corrections.

A correction either masks characters before sentencex sees them, which leaves its handling of
abbreviations and quotations in force, or removes cuts afterwards.
"""

import re
from collections.abc import Iterator
from functools import cache
from itertools import accumulate, pairwise

import sentencex

# Quotation marks that do not pair up make sentencex take pages for one quotation. In Korean that is
# common, as a closing mark with a particle attached looks like an apostrophe. So anything longer
# than this is split again with the marks hidden.
_SUSPECT_LENGTH = 250
_OPENING, _CLOSING = "“‘„‚«‹([{<（［「『《〈【`", "\"'”’»›)\\]}>）］」』》〉】"
_STOP_THEN_CLOSING = re.compile(f"([.!?。！？])([{_CLOSING}]+)")
_MARK = re.compile(f"[{re.escape(_OPENING)}{_CLOSING}]")
# Other scripts have stops of their own. Dashes and quotation marks count as Latin.
_NOT_LATIN = re.compile("[^\x00-\u036f\u2010-\u201f]")

# These are no sentences: the number of a list item, and a Slavic year or century: W 1839 r.
_FRAGMENT = re.compile(r"(?:\d{1,3}|\w{1,2} (?:\w+ ){0,2}[\dIVX]{1,4} [rwгв](?:\. ?\w){0,3})\.")
_MAX_FRAGMENT_CHARACTERS = 40

# A digit can start a sentence. sentencex never cuts between a wide stop and ASCII, which is right
# only in a number or an address: 3。5, example。com
_ASCII_AFTER_WIDE_STOP = re.compile("([。！？])(?:(?<![0-9].)[0-9]|(?<![A-Za-z].)[A-Za-z])")
# Nor does it cut before a digit in German, Czech and others. That is right only after an
# abbreviation or an ordinal, which are short, and which seldom precede a year and a verb.
_DIGIT_AFTER_STOP = re.compile(
    rf"([.!?][“{_CLOSING}]? )(?:(?<=\w{{4}}..)|(?<=[“{_CLOSING}]..)|(?<=[“{_CLOSING}].)"
    r"|(?<=[^\W\d]{2}..)(?=[12]\d{3} [a-z]))\d"
)
# Nor before a lower-case letter in those languages, even if the text has no capitals.
_LETTER_AFTER_STOP = re.compile(r"([.!?] (?<=[^\W\d]{2}..)[\"„»]?)[^\W\d]")

# A lower-case word seldom starts a sentence. A dash may precede it: „Nie.” — powiedział
_NEXT_WORD = re.compile(r"\s*(?:[-–—]\s+)?([^\W\d_][\w-]{0,20})")
_LAST_WORD = re.compile(r"(?<!\w)(\w*)([.!?…]\W*(?:\[[^][]*\]\s*)?)\Z")
_MAX_ENDING_CHARACTERS = 60
# Most abbreviations are no longer than the first, and hardly any is longer than the second.
_TYPICAL_ABBREVIATION_LETTERS, _MAX_ABBREVIATION_LETTERS = 3, 6

# German capitalizes nouns, so only a function word shows that a number ended a sentence.
_GERMAN_START = (
    r"(?:D(?:e[mnrs]|ie(?:se[mnrs]?|s)?|a(?:s|nn|nach|bei|mit)?|ort|och)|Ein(?:e[mnrs]?)?|E[rs]|Sie"
    r"|Ich|Wir|Man|I[mn]|A[bmn]|Au[fs]|Als|Auch|Bei|Bis|Für|Mit|Nach|Sei(?:t|ne?)|Ihre?|Um|Und|Aber"
    r"|Vo[mnr]|Zu[mr]?)\b"
)
# Stops that end no sentence although a capital or a digit follows.
_NON_FINAL_STOP = {
    # An ordinal: im 13. Jahrhundert
    "de": re.compile(
        r"\.(?:(?<=(?<![^\s(/–])\d\.)|(?<=(?<![^\s(/–])\d\d\.)|(?<=(?<![^\s(/–])\d00\.))"
        rf"(?=\s[A-ZÄÖÜ])(?!\s{_GERMAN_START})"
    ),
    # An abbreviated title or preposition: św. Piotra
    "pl": re.compile(r"\.(?<=\b(?:[Śś]w|ks|ul|np|tj|ws|ds|pt|[Oo]k)\.)"),
}

# With no space after it, an ASCII stop is most often within a name, an address or an abbreviation.
_ASCII_STOP = re.compile(rf"[.!?][\s{re.escape(_OPENING)}{_CLOSING}]*\Z")
_ENDS_WITHOUT_SPACE = re.compile(rf"([ぁ-ヿ㐀-鿿][!?]+|[다요까죠][.!?]+)[{_CLOSING}]*\Z")
_REST_OF_ENDING = re.compile(rf"[.“{_CLOSING}]{{1,8}}(\s+|\Z)")  # “ closes in German.

_HANGUL = re.compile("[가-힣]+")
# A Korean sentence ends in a verb, so a stop after a digit is part of a date or number: 2022. 1. 6.
_ENDS_IN_NUMBER = re.compile(r"\d\.\s*\Z")
_ENDS_IN_QUOTATION = re.compile(rf"[{_CLOSING}?!]\s*\Z")
_ATTACHED_PARTICLE = re.compile(f"[{_CLOSING}][가-힣]")
_QUOTING_PARTICLE = re.compile(
    r"(이?라(고|며|면서|는|던)[도는만]?|이?란|하(고|며|면서|는|니|자)|고|며)\b"
)

_CONTINUING_MARK = re.compile(r"\s*[,;]")
_BRACKETED_WORD = re.compile(rf"[{re.escape(_OPENING)}\"']([\w.]{{1,8}}\.\s*)\Z")
_DECIMAL_POINT = re.compile(r"\d．\d")
_JAPANESE_QUOTING = re.compile("[」』](と(?!ころ|にかく|ても|き)|って|など)")

# Thai has no full stop. A space ends a sentence or a mere clause, so short phrases stay together.
_THAI_GAP = re.compile("(?<=[ก-๛]) +(?=[ก-ฮเ-ไ])")
_SHORTEST_THAI, _USUAL_THAI = 25, 60

_PARAGRAPH_END = re.compile("[\f\u2029]")
# sentencex panics at an initial that such a space parts from its stop, as in French typography.
_WIDE_SPACE_BEFORE_STOP = re.compile(r"[^\S\x00-\x7f](?=\s{0,20}\.)")
_STOP_AFTER_SPACE = re.compile(r"\.(?<=\s\.)")  # It starts with the stop, to be found quickly.

# Words that start a French sentence, and are no names.
_FRENCH_START = (
    r"(?:(?:Ils?|Elles?|On|Je|Nous|Vous|Ce|Cet|Cette|Ces|Cela|Une?|En|Dans|Pour|Par|Mais|Puis|Donc"
    r"|Ainsi|Si)\s|(?:L[ae]|Les) [a-zé]|[CJL]['’][a-zé])"
)
# sentencex takes any letter before a spaced stop for an initial: Voir annexe C . Il pleut.
_FRENCH_LAST_LETTER = re.compile(rf"(?<=\b[A-Z]) \.(?=\s+{_FRENCH_START})")
# In some languages it ends a sentence at every initial. A short word after one is rarely a name.
_INITIAL = re.compile(rf"\.(?<=(?<![^\s(])[A-Z]\.) (?!{_FRENCH_START})(?=[A-ZÀ-Ž]\w{{3}})")

_WINDOW_CHARACTERS = 20_000


def split_sentences(paragraph: str, language: str) -> list[str]:
    if _is_ordinary(paragraph, language):
        parts = _segment_masked(paragraph, language)
        if max(map(len, parts)) > _SUSPECT_LENGTH:
            parts = [each for part in parts for each in _split_again(part, language)]
        sentences = list(map(str.strip, parts))
        is_spaced = " ".join(sentences) == paragraph or all(it[-1:].isspace() for it in parts[:-1])
        if is_spaced and not _has_doubtful_cut(paragraph, sentences):
            return sentences
    return list(each_sentence(paragraph, language))


def each_sentence(paragraph: str, language: str) -> Iterator[str]:
    """The sentences, by every rule. `split_sentences` skips those that cannot apply."""
    for text in _PARAGRAPH_END.split(paragraph):
        cuts = sorted(set(_between_words(text, _cuts_by_sentencex(text, language))))
        # Korean is told by its letters too, so that a mixed corpus needs no second --language.
        is_korean = language == "ko" or _count_hangul(text) > len(text) / 4
        cuts = [
            stop
            for start, stop in pairwise([0, *_remove_cuts_before_lower_case(text, cuts)])
            if not _is_fragment(text[start:stop])
            and not _continues(text, stop)
            and not (_cuts_at_initials(language) and _INITIAL.match(text, max(0, stop - 2)))
            and not (is_korean and _continues_in_korean(text, stop))
        ]
        for start, stop in pairwise([0, *cuts, len(text)]):
            sentence = text[start:stop]
            parts = _split_thai(sentence) if language == "th" else [sentence]
            yield from filter(None, map(str.strip, parts))


def _is_ordinary(paragraph: str, language: str) -> bool:
    """Whether no rule applies but those for long and short sentences. This has to be quick."""
    if language in ("ko", "th") or len(paragraph) > _WINDOW_CHARACTERS or "\f" in paragraph:
        return False
    if _cuts_at_initials(language) and _INITIAL.search(paragraph):
        return False
    if paragraph.isascii():
        return language != "fr" or " ." not in paragraph
    has_few_wide_characters = len(paragraph.encode()) < 1.5 * len(paragraph)
    return (
        has_few_wide_characters
        and not any(mark in paragraph for mark in "．」』\u2029")
        and not _STOP_AFTER_SPACE.search(paragraph)
    )


def _has_doubtful_cut(paragraph: str, sentences: list[str]) -> bool:
    """Whether `each_sentence` might join some of the `sentences`. This has to be quick."""
    for sentence in sentences:
        if len(sentence) <= _MAX_FRAGMENT_CHARACTERS and (not sentence or _is_fragment(sentence)):
            return True
    starts = {sentence[0] for sentence in sentences[1:]}
    return not starts.isdisjoint("-–—,;") or (
        any(map(str.islower, starts)) and not paragraph.islower()
    )


def _is_fragment(sentence: str) -> bool:
    sentence = sentence.rstrip()
    return len(sentence) <= _MAX_FRAGMENT_CHARACTERS and bool(_FRAGMENT.fullmatch(sentence))


@cache
def _cuts_only_before_capitals(language: str) -> bool:
    return len(_segment("Es war gut. 1998 kam er.", language)) == 1


@cache
def _cuts_at_initials(language: str) -> bool:
    return len(_segment("Le livre de J. Dupont est lu.", language)) > 1


def _segment(text: str, language: str) -> list[str]:
    """The text in sentencex's parts, or whole if that fails."""
    try:
        return sentencex.segment(language, text) or [text]
    except BaseException as error:
        if type(error).__name__ != "PanicException":  # Rust's, which cannot be imported.
            raise
        return [text]


def _mask_text(text: str, language: str) -> str:
    """Text of the same length, in which sentencex finds the right cuts."""
    if "。" in text or "！" in text or "？" in text:
        text = _ASCII_AFTER_WIDE_STOP.sub(r"\1字", text)
    if _cuts_only_before_capitals(language):
        if text.islower():
            text = _LETTER_AFTER_STOP.sub(r"\1X", text)
        text = _DIGIT_AFTER_STOP.sub(r"\1X", text)
    if non_final_stop := _NON_FINAL_STOP.get(language):
        text = non_final_stop.sub("x", text)
    return text


def _segment_masked(text: str, language: str) -> list[str]:
    """The parts of `text` that sentencex finds once it is masked."""
    masked = _mask_text(text, language)
    parts = _segment(masked, language)
    if masked == text:
        return parts
    return [text[start:stop] for start, stop in pairwise(accumulate(map(len, parts), initial=0))]


def _cuts(text: str, language: str) -> Iterator[int]:
    """Where each sentence but the first starts. Windows keep a huge line linear in time."""
    start = 0
    while start < len(text):
        window = text[start : start + _WINDOW_CHARACTERS]
        if not window.isascii() and _STOP_AFTER_SPACE.search(window):
            window = _WIDE_SPACE_BEFORE_STOP.sub(" ", window)
        if language == "fr" and " ." in window:
            window = _FRENCH_LAST_LETTER.sub(". ", window)
        *cuts, _ = accumulate(map(len, _segment(_mask_text(window, language), language)))
        yield from (start + cut for cut in cuts)
        is_last = start + len(window) == len(text)
        start += cuts[-1] if cuts and cuts[-1] and not is_last else len(window)


def _cuts_by_sentencex(text: str, language: str) -> list[int]:
    cuts = []
    for start, stop in pairwise([0, *_cuts(text, language), len(text)]):
        if stop - start > _SUSPECT_LENGTH:
            cuts += [start + cut for cut in _hidden_cuts(text[start:stop], language)]
        cuts.append(stop)
    return cuts[:-1]


def _split_again(part: str, language: str) -> list[str]:
    cuts = _hidden_cuts(part, language) if len(part) > _SUSPECT_LENGTH else None
    return [part[a:b] for a, b in pairwise([0, *cuts, len(part)])] if cuts else [part]


def _hidden_cuts(text: str, language: str) -> list[int]:
    """The cuts that quotation marks and brackets hid from sentencex."""
    inside = text.rstrip()[:-1]
    has_stop = "." in inside or "?" in inside or "!" in inside
    if language == "en" and not has_stop and (text.isascii() or not _NOT_LATIN.search(text)):
        return []
    cuts = _cuts(_hide_marks(text), language)
    return [cut for cut in cuts if not _follows_abbreviation(text, cut, language)]


def _follows_abbreviation(text: str, cut: int, language: str) -> bool:
    """Whether a cut is only there because a hidden mark spoilt an abbreviation, as in (Fig. 2)."""
    word = _BRACKETED_WORD.search(text, max(0, cut - 14), cut)
    if not word:
        return False
    start = f"a {word[1]}"
    return len(start) not in _cuts(start + _hide_marks(text[cut : cut + 20]), language)


def _between_words(text: str, cuts: list[int]) -> Iterator[int]:
    """The cuts, moved past closing marks, and without those in a word such as `ASP.NET`.

    A tokenizer may put a space before each sentence, and would change such a word.
    """
    for cut in cuts:
        before = text[max(0, cut - 12) : cut]
        if before[-1:].isspace() or text[cut : cut + 1].isspace():
            yield cut
        elif rest := _REST_OF_ENDING.match(text, cut):
            yield rest.end()
        elif not _ASCII_STOP.search(before) or _ENDS_WITHOUT_SPACE.search(before):
            yield cut


def _remove_cuts_before_lower_case(text: str, cuts: list[int]) -> list[int]:
    """Remove the cuts before a lower-case word, unless the writer starts sentences that way."""
    if not cuts or text.islower():
        return cuts
    first_letter = next(filter(str.isalpha, text), "")
    upper_count, lower_count = int(first_letter.isupper()), int(first_letter.islower())
    doubtful_cuts = set()
    for cut in cuts:
        if not (next_word := _NEXT_WORD.match(text, cut)):
            continue
        if not next_word[1][0].islower():
            upper_count += next_word[1][0].isupper()
            continue
        ending = _LAST_WORD.search(text, max(0, cut - _MAX_ENDING_CHARACTERS), cut)
        if not ending or _is_caseless(ending[1][-1:]) or not next_word[1].islower():  # iPhone
            continue
        word_length = len(ending[1]) if ending[1].isalpha() and ending[2].strip() == "." else 0
        is_exclamation = ending[2].strip() in ("?", "!")
        lower_count += word_length > _TYPICAL_ABBREVIATION_LETTERS or is_exclamation
        if word_length <= _MAX_ABBREVIATION_LETTERS:
            doubtful_cuts.add(cut)
    return cuts if lower_count > upper_count else [cut for cut in cuts if cut not in doubtful_cuts]


def _is_caseless(character: str) -> bool:
    return character.isalpha() and not character.islower() and not character.isupper()


def _continues(text: str, cut: int) -> bool:
    before = max(0, cut - 1)
    return bool(
        _CONTINUING_MARK.match(text, cut)
        or _DECIMAL_POINT.match(text, max(0, cut - 2))
        or _JAPANESE_QUOTING.match(text, before)
    )


def _count_hangul(text: str) -> int:
    if text.isascii():
        return 0
    windows = range(0, len(text), _WINDOW_CHARACTERS)
    words = (_HANGUL.findall(text, start, start + _WINDOW_CHARACTERS) for start in windows)
    return sum(sum(map(len, found)) for found in words)


def _split_thai(text: str) -> Iterator[str]:
    start = 0
    while gap := _THAI_GAP.search(text, start + _USUAL_THAI, max(0, len(text) - _SHORTEST_THAI)):
        yield text[start : gap.start()]
        start = gap.end()
    yield text[start:]


def _hide_marks(text: str) -> str:
    """Text of the same length, in which a closing mark stays with its sentence."""
    text = _STOP_THEN_CLOSING.sub(lambda found: "x" * len(found[2]) + found[1], text)
    return _MARK.sub("X", text)


def _continues_in_korean(text: str, cut: int) -> bool:
    if not 0 < cut < len(text):
        return False
    before = text[max(0, cut - 8) : cut]
    return bool(
        _ENDS_IN_NUMBER.search(before)
        or _ATTACHED_PARTICLE.match(text, cut - 1)
        or (_ENDS_IN_QUOTATION.search(before) and _QUOTING_PARTICLE.match(text, cut))
    )
