"""Checks on how well a vocabulary covers a corpus, with the likely cause of unknown words."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bert_data.arrays import Array
from bert_data.config.settings import TokenGuardSettings, TokenizerSettings
from bert_data.display import commonest, share
from bert_data.inspection.checks import Finding
from bert_data.store.corpus import Corpus
from bert_data.store.source_statistics import SourceStatistics
from bert_data.store.statistics import CorpusStatistics
from bert_data.store.view import StoreView
from bert_data.tokenizers.tokenizer import Tokenizer
from bert_data.tokenizers.wordpiece.casing import basic_tokenizer
from bert_data.tokenizers.wordpiece.plain import CONTINUATION, WordpieceTokenizer
from bert_data.vocab.counting import WordCounts

UNKNOWN_RATE_TO_WARN = 0.02
_SCRIPT_SHARE_TO_WARN = 0.01
_SAMPLE_TOKENS = 10_000
_UNKNOWN_TO_NAME_A_FILE = 20  # in that sample
_FIX_FOR_ONE_INPUT = "check its encoding, and that the vocabulary covers its language"


class _Script(NamedTuple):
    """A script that stripping accents damages. Its range of code points is after stripping."""

    first: int
    last: int
    harm: str
    preserved: str  # what --no-strip-accents preserves
    example: str  # a piece that cannot occur once accents are stripped

    def has_marks_in(self, tokenizer: Tokenizer) -> bool:
        return self.example in tokenizer.ids or CONTINUATION + self.example in tokenizer.ids


_HARMED_BY_STRIPPING = (
    _Script(0x1100, 0x11FF, "breaks its Hangul into jamo", "whole syllables", "가"),
    _Script(0x3040, 0x30FF, "takes the voicing marks off its kana", "them", "が"),
    _Script(0x0900, 0x0DFF, "takes the vowel signs off its Indic letters", "them", "\u0947"),
    _Script(0x0E00, 0x0EFF, "takes the vowel and tone marks off its Thai or Lao", "them", "\u0e48"),
)
# Thai, Lao, Burmese and Khmer.
_WITHOUT_SPACES = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]{10}")
# The parts of decomposed Hangul and kana that SentencePiece's normalizer leaves apart.
_COMPOSING = re.compile("[\u1161-\u1175\u11a8-\u11c2\u3099\u309a]")
# Settings to try on unknown words, each with the cause and the fix to report if it helps.
_OTHER_SETTINGS: list[tuple[dict[str, Any], str, str]] = [
    (
        {"strip_accents": False},
        "stripping accents takes apart letters, such as Hangul, that the vocabulary has whole",
        "pass --no-strip-accents",
    ),
    ({"lower_case": True}, "the vocabulary seems to be lower-cased", "pass --lower-case"),
    ({"strip_accents": True}, "the vocabulary has no accents", "pass --strip-accents"),
    ({"split_cjk": True}, "the vocabulary has only single ideographs", "pass --split-cjk"),
    (
        {"max_input_chars_per_word": 10**6},
        "these words are over the length limit",
        "put spaces between words, or raise --max-input-chars-per-word",
    ),
]


def check_new_vocabulary(table: WordCounts, settings: TokenizerSettings) -> Iterator[Finding]:
    if settings.strip_accents:
        yield from _check_stripping(table.forms >> 1, table.form_counts, _HARMED_BY_STRIPPING)


def check_stripped_accents(view: StoreView, tokenizer: Tokenizer) -> Iterator[Finding]:
    """Check a sample of the ids, if accents are stripped although the vocabulary has them."""
    if not tokenizer.settings.strip_accents:
        return
    scripts = [script for script in _HARMED_BY_STRIPPING if script.has_marks_in(tokenizer)]
    if scripts:
        ids, _ = view.sample(_SAMPLE_TOKENS)
        used, counts = np.unique(ids, return_counts=True)
        codes = np.array([ord(tokenizer.tokens[id_][-1]) for id_ in used])
        yield from _check_stripping(codes, counts, scripts)


def check_unknown_words(
    statistics: CorpusStatistics, tokenizer: Tokenizer, limits: TokenGuardSettings
) -> Iterator[Finding]:
    rate = share(statistics.unknown_tokens, statistics.tokens)
    words = statistics.unknown_words
    stops = rate > limits.max_unk_rate
    if stops or rate > UNKNOWN_RATE_TO_WARN:
        cause, fix = _explain_unknown(words, tokenizer)
        yield Finding(
            f"{rate:.1%} of the tokens are [UNK], most often for {commonest(words)}: {cause}",
            fix + ("; a higher --max-unk-rate allows it" if stops else ""),
            stops,
        )


def check_sources(sources: Sequence[SourceStatistics]) -> Iterator[Finding]:
    """Check each source's [UNK] rate, since a small source hardly affects the corpus's rate."""
    for source in sources if len(sources) > 1 else ():
        yield from check_source(source.name, share(source.unknown_tokens, source.tokens))


def check_files(
    view: StoreView, statistics: CorpusStatistics, corpus: Corpus, tokenizer: Tokenizer
) -> Iterator[Finding]:
    """Name the file with the most [UNK]s in a sample, if its rate is over twice the others'."""
    expected = _SAMPLE_TOKENS * share(statistics.unknown_tokens, statistics.tokens)
    if len(corpus.file_names) == 1 or expected < _UNKNOWN_TO_NAME_A_FILE:
        return
    ids, documents = view.sample(_SAMPLE_TOKENS)
    files, is_unknown = view.origins(documents)["file"], ids == tokenizer.special_ids.unk
    counts = np.bincount(files[is_unknown], minlength=1)
    is_in_file = files == counts.argmax()
    rate = share(int(counts.max()), int(is_in_file.sum()))
    others = share(int(counts.sum() - counts.max()), int((~is_in_file).sum()))
    if counts.max() >= _UNKNOWN_TO_NAME_A_FILE and rate > max(UNKNOWN_RATE_TO_WARN, 2 * others):
        yield Finding(
            f"about {rate:.0%} of the tokens of {corpus.file_names[counts.argmax()]} are [UNK]",
            _FIX_FOR_ONE_INPUT,
        )


def check_source(name: str, unknown_rate: float) -> Iterator[Finding]:
    if unknown_rate > UNKNOWN_RATE_TO_WARN:
        yield Finding(
            f"{unknown_rate:.1%} of the tokens of source {name} are [UNK]",
            _FIX_FOR_ONE_INPUT,
        )


def _check_stripping(codes: Array, counts: Array, scripts: Iterable[_Script]) -> Iterator[Finding]:
    for script in scripts:
        is_in_script = (codes >= script.first) & (codes <= script.last)
        if counts[is_in_script].sum() > _SCRIPT_SHARE_TO_WARN * counts.sum():
            yield Finding(
                f"stripping accents, which lower-casing turns on, {script.harm}",
                f"pass --no-strip-accents to keep {script.preserved}",
            )


def _explain_unknown(words: Mapping[str, int], tokenizer: Tokenizer) -> tuple[str, str]:
    """The likely cause of unknown words and its fix, found by trying other settings."""

    def makes_known(settings: TokenizerSettings, form: Any = None) -> bool:
        basic = basic_tokenizer(settings)
        wordpiece = WordpieceTokenizer(tokenizer.ids, "", settings.max_input_chars_per_word or 0)
        texts = (unicodedata.normalize(form, word) if form else word for word in words)
        is_known = (all(wordpiece.tokenize(" ".join(basic.tokenize(text)))) for text in texts)
        return sum(n for n, known in zip(words.values(), is_known, strict=True) if known) > half

    missing_characters = (
        f"{tokenizer.name} lacks their characters",
        "check --encoding, name a multilingual model with --vocab, or make a vocabulary for this "
        "text with build-vocab or `vocab extend`",
    )
    decomposed = "the text is decomposed (NFD)", "compose it with --nfc when it is tokenized"
    half = sum(words.values()) / 2
    if not tokenizer.splits_like_bert:
        is_decomposed = sum(n for word, n in words.items() if _COMPOSING.search(word)) > half
        return decomposed if is_decomposed else missing_characters
    settings = tokenizer.settings
    # First, since stripping accents would also make these words known, at the cost of the accents.
    if makes_known(settings, "NFC") and not makes_known(settings):
        return decomposed
    is_unspaced = sum(n for word, n in words.items() if _WITHOUT_SPACES.search(word)) > half / 2
    for change, cause, fix in _OTHER_SETTINGS[:-1] if is_unspaced else _OTHER_SETTINGS:
        changed = replace(settings, **change)
        if changed != settings and makes_known(changed):
            return cause, fix
    if is_unspaced:
        return (
            "with no spaces between words, a whole phrase is one word, and one [UNK] if a piece of "
            f"it is unknown or it is over {settings.max_input_chars_per_word} characters",
            "put spaces between the words with a segmenter such as PyThaiNLP or ICU, or raise "
            "--max-input-chars-per-word",
        )
    return missing_characters
