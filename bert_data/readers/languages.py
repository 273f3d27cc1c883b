"""Language identification, from a sample of a text.

py3langid's model decides. It takes several times as long as splitting and tokenizing, so it is
skipped for plain English and for scripts that have only one language.
"""

import re
import threading
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection
from functools import cache, lru_cache
from typing import Any, NamedTuple

from bert_data.config.languages import IDENTIFIABLE, LANGUAGES_BY_SCRIPT

UNDETERMINED = "und"
LIBRARY = "py3langid"
# Only this much of a text counts, so that a document of any length can be judged in little memory.
HEAD_CHARACTERS = 1 << 16

# A sample is some windows, spread over the head. The wide ones are read if the narrow ones give no
# language `_CONFIDENT_PROBABILITY`.
_WINDOW_COUNT = 4
_NARROW_WINDOW_BYTES, _WIDE_WINDOW_BYTES = 32, 200
_CONFIDENT_PROBABILITY = 0.8

# Sizes of a sample's letters in UTF-8. Below the first, the model's output is noise.
_MIN_MODEL_BYTES, _SHORT_TEXT_BYTES = 16, 100
# Relative to a short text's most probable language: a runner-up above the first makes the text
# undetermined, and every language above the second is a candidate.
_MAX_RUNNER_UP_RATIO, _MIN_CANDIDATE_RATIO = 0.5, 0.1
# Japanese rarely has more bytes of kanji than this without kana.
_MAX_KANJI_BYTES = 36
# One letter is more likely a symbol, such as π, or part of an emoticon.
_MAX_SYMBOL_BYTES = 3
# The model is not run for a script with less than this fraction of the letters.
_MIN_SCRIPT_FRACTION = 0.3
_NEGLIGIBLE_RATIO = 0.01  # Of the highest probability. The ranking is read down to this.
_MIN_PROBABILITY = 1e-30  # The model's can underflow to 0.
_SCRIPTS_MIXED_WITH_HAN = "KANA", "HANGUL"

# The model's labels that differ from Wikipedia's codes. It labels Sorani as Southern Kurdish.
_CODE_BY_LABEL = {"fuv": "ff", "gug": "gn", "kik": "ki", "sdh": "ckb", "zxx": UNDETERMINED}
# In a small sample, the model often mistakes Arabic, English or Chinese for one of these.
_VARIETIES = frozenset(["ary", "arz", "pcm", "wuu", "yue"])
_VARIETY_PRIOR, _MIN_VARIETY_BYTES = 0.2, 500

# No other language has these. "the" alone is a verb in romanized Hindi.
_ENGLISH_MARKER = re.compile(
    " (?:th(?:at|is|ey|eir|ere)|and|w(?:ith|hich|ere|ould|hen)|from|you|its"
    "|(?:of|in|on|at|by|for|is|was|as) the|of (?:an?|his|her)|is an?|(?:to|can|may) be) "
)
_ENGLISH_WINDOW_CHARACTERS = 400
_ADDRESS_OR_IDENTIFIER = re.compile(r"(?:https?://|www\.|@)[!-~]+|\b[^\W_]+_\w+", re.ASCII)
_ASCII_NON_LETTERS = bytes(byte for byte in range(128) if not chr(byte).isalpha())
_KANA = "HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA"
_model_lock = threading.Lock()


class Identification(NamedTuple):
    language: str  # a code, or UNDETERMINED
    candidates: Collection[str] = ()  # the languages that a short text may be in

    def matches(self, languages: Collection[str]) -> bool:
        """Whether the text is in one of `languages`, or is too short to rule them all out."""
        return any(code == self.language or code in self.candidates for code in languages)


_ENGLISH = Identification("en")


def identify_language(text: str) -> Identification:
    """Identify the language of the first `HEAD_CHARACTERS` of `text`.

    >>> identify_language("Er kam gestern nach Hause.").language, identify_language("42").language
    ('de', 'und')
    """
    text = text[:HEAD_CHARACTERS]
    if _is_plain_english(text):
        return _ENGLISH
    if len(text) > 2 * _WINDOW_COUNT * _NARROW_WINDOW_BYTES:
        result, probability = _classify_sample(_take_sample(text, _NARROW_WINDOW_BYTES))
        if probability >= _CONFIDENT_PROBABILITY:
            return Identification(result.language)
    return _classify_sample(_take_sample(text, _WIDE_WINDOW_BYTES))[0]


def _is_plain_english(text: str) -> bool:
    """Whether each third of `text` has an English marker, or each half of a short one."""
    middle = len(text) // 2
    # In another script, a few English words may be a quotation.
    if not text.isascii():
        window = text[middle : middle + 100]
        if len(window.encode(errors="replace")) > 1.2 * len(window):
            return False
    search = _ENGLISH_MARKER.search
    if len(text) < 500:
        return bool(search(text, 0, middle) and search(text, middle))
    third = len(text) // 3
    start = max(0, third - _ENGLISH_WINDOW_CHARACTERS) // 2
    stop = min(third, start + _ENGLISH_WINDOW_CHARACTERS)
    return bool(
        search(text, start, stop)
        and search(text, start + third, stop + third)
        and search(text, start + 2 * third, stop + 2 * third)
    )


def _take_sample(text: str, window_bytes: int) -> str:
    """Evenly spaced windows of `text` as one line, in NFKC, without URLs and `snake_case`."""
    if len(text) > _WINDOW_COUNT * window_bytes:
        step = len(text) // _WINDOW_COUNT
        starts = range((step - window_bytes) // 2, _WINDOW_COUNT * step, step)
        windows = (text[start : start + window_bytes].encode(errors="replace") for start in starts)
        text = b" ".join(window[:window_bytes] for window in windows).decode(errors="ignore")
    if any(marker in text for marker in ("@", "://", "www.", "_")):
        text = _ADDRESS_OR_IDENTIFIER.sub(" ", text)
    return unicodedata.normalize("NFKC", text).replace("\n", " ")


def _classify_sample(sample: str) -> tuple[Identification, float]:
    """Return the identification of `sample`, and the probability of its language."""
    script_bytes = _count_script_bytes(sample)
    letter_bytes = script_bytes.total()
    # Any language has names and acronyms in ASCII.
    is_ascii_word = letter_bytes < _MIN_MODEL_BYTES and sample.isascii() and " " not in sample
    if not letter_bytes or is_ascii_word:
        return Identification(UNDETERMINED, IDENTIFIABLE), 0.0
    probabilities = _estimate_probabilities(sample, script_bytes)
    (language, probability), *others = sorted(probabilities.items(), key=lambda item: -item[1])
    if letter_bytes >= _SHORT_TEXT_BYTES:
        return Identification(language), probability
    threshold = _MIN_CANDIDATE_RATIO * probability
    candidates = [code for code, value in probabilities.items() if value >= threshold]
    is_ambiguous = others and others[0][1] > _MAX_RUNNER_UP_RATIO * probability
    if is_ambiguous or letter_bytes <= _MAX_SYMBOL_BYTES:
        return Identification(UNDETERMINED, candidates), 0.0
    return Identification(language, candidates), probability


def _estimate_probabilities(sample: str, script_bytes: Counter[str]) -> dict[str, float]:
    """Divide each script's fraction of the letters among the languages that use the script."""
    probabilities: defaultdict[str, float] = defaultdict(float)
    letter_bytes = script_bytes.total()
    for script, size in script_bytes.items():
        languages = LANGUAGES_BY_SCRIPT.get(script, {UNDETERMINED})
        min_size = _MAX_KANJI_BYTES + 1 if script == "CJK" else _MIN_MODEL_BYTES
        if len(languages) == 1 or size < max(min_size, _MIN_SCRIPT_FRACTION * letter_bytes):
            weights = dict.fromkeys(languages, 1.0)
        elif script == "CJK" and script_bytes.keys().isdisjoint(_SCRIPTS_MIXED_WITH_HAN):
            weights = _run_model(sample, languages - {"ja", "ko"})
        else:
            weights = _run_model(sample, languages)
        scale = size / letter_bytes / sum(weights.values())
        for language, weight in weights.items():
            probabilities[language] += scale * weight
    return probabilities


def _run_model(sample: str, languages: Collection[str]) -> dict[str, float]:
    """The model's probability for each of `languages`, and for UNDETERMINED (no language)."""
    with _model_lock:  # Otherwise each thread would load a copy.
        model = _load_model()
    # `classify` is much quicker than `rank`, and enough if no other language can be a candidate.
    label, probability = model.classify(sample)
    code = _CODE_BY_LABEL.get(label, label)
    is_unrivalled = 1 - probability < _MIN_CANDIDATE_RATIO * probability
    if is_unrivalled and code in languages and code not in _VARIETIES:
        return {code: probability}
    probabilities: dict[str, float] = {}
    threshold = 0.0
    variety_prior = (
        _VARIETY_PRIOR if len(sample.encode(errors="replace")) < _MIN_VARIETY_BYTES else 1.0
    )
    for label, probability in model.rank(sample):
        if probability < threshold:
            break
        code = _CODE_BY_LABEL.get(label, label)
        if code in languages or code == UNDETERMINED:
            probability *= variety_prior if code in _VARIETIES else 1.0
            probabilities[code] = max(probability, _MIN_PROBABILITY)
            threshold = max(threshold, _NEGLIGIBLE_RATIO * probabilities[code])
    return probabilities


def _count_script_bytes(sample: str) -> Counter[str]:
    """The UTF-8 size of each script's letters, which weighs a syllable as three ASCII letters."""
    if sample.isascii():
        return Counter({"LATIN": len(sample.encode().translate(None, _ASCII_NON_LETTERS))})
    script_bytes: Counter[str] = Counter()
    for character, count in Counter(sample).items():
        if script := _get_script(character):
            script_bytes[script] += count * len(character.encode())
    for script in _SCRIPTS_MIXED_WITH_HAN:
        if 4 * script_bytes[script] > script_bytes["CJK"]:  # Chinese only quotes these scripts.
            script_bytes[script] += script_bytes.pop("CJK", 0)
    return script_bytes


@lru_cache(1 << 14)
def _get_script(character: str) -> str | None:
    if not character.isalpha():
        return None
    script = unicodedata.name(character, "").partition(" ")[0]
    return "KANA" if script in _KANA else script


@cache
def _load_model() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
