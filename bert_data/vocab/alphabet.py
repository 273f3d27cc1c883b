"""Choosing the one-character pieces. A word that needs a missing one becomes [UNK] as a whole."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from bert_data.config.settings import TokenizerSettings
from bert_data.tokenizers.driver.text_kernels import BLANK
from bert_data.tokenizers.wordpiece.plain import CONTINUATION, is_ideograph, is_punctuation
from bert_data.vocab.counting import WordCounts, forms_of


@dataclass(frozen=True)
class Alphabet:
    pieces: list[str]  # each character in the forms it was seen in
    unseen_forms: dict[str, int]  # the other form of each letter, and the letter's count
    dropped: dict[str, int]  # the characters left out, commonest first


def choose_alphabet(table: WordCounts, settings: TokenizerSettings, coverage: float) -> Alphabet:
    """Keep the commonest characters, until they make up `coverage` of the text."""
    codes, inverse = np.unique(table.forms >> 1, return_inverse=True)
    totals = np.zeros(len(codes), np.int64)
    np.add.at(totals, inverse, table.form_counts)
    order = np.argsort(-totals, kind="stable")
    covered_before = np.cumsum(totals[order]) - totals[order]
    kept_count = max(1, int(np.count_nonzero(covered_before < coverage * totals.sum())))
    ranked = list(zip(map(chr, codes[order]), totals[order].tolist(), strict=True))
    kept = dict(ranked[:kept_count])

    seen = set(map(piece_of_form, table.forms.tolist()))
    return Alphabet(
        pieces=[piece for piece in seen if piece[-1] in kept],
        unseen_forms={
            piece: count
            for char, count in kept.items()
            for piece in possible_forms(char, settings)
            if piece not in seen
        },
        dropped=dict(ranked[kept_count:]),
    )


def possible_forms(char: str, settings: TokenizerSettings) -> list[str]:
    """The pieces that a character can be: `x`, and `##x` unless it is always a word by itself."""
    is_always_alone = is_punctuation(char) or (settings.split_cjk and is_ideograph(char))
    return [char] if is_always_alone else [char, CONTINUATION + char]


def piece_of_form(form: int) -> str:
    """The piece for a form of `WordCounts`, such as `x` or `##x`."""
    return CONTINUATION * (form & 1) + chr(form >> 1)


def encodable_words(
    table: WordCounts, pieces: Iterable[str], settings: TokenizerSettings
) -> WordCounts:
    """Leave out the words that are too long or need another character: they are [UNK] anyway."""
    known = set(pieces)
    lengths = table.lengths()
    missing = [form for form in table.forms.tolist() if piece_of_form(form) not in known]
    is_missing = np.isin(forms_of(table.words), missing) & (table.words != BLANK)
    has_missing = np.logical_or.reduceat(is_missing, np.cumsum(lengths + 1) - lengths - 1)
    return table.where(~has_missing & (lengths <= np.int64(settings.max_input_chars_per_word or 0)))
