"""The table that tells the kernels what the Basic tokenizer does with each character."""

import sys
import unicodedata
from functools import lru_cache

import numpy as np

from bert_data.arrays import Array
from bert_data.config.settings import TokenizerSettings
from bert_data.tokenizers.unicode import VARIED_CODES, are_punctuation, from_codes, is_in, to_codes
from bert_data.tokenizers.wordpiece import kernels as kinds
from bert_data.tokenizers.wordpiece.casing import basic_tokenizer
from bert_data.tokenizers.wordpiece.kernels import VALUE_SHIFT, CharacterTable
from bert_data.tokenizers.wordpiece.plain import CJK_RANGES, BasicTokenizer

_HANGUL = slice(0xAC00, 0xD7A4)
_LONGEST_EXPANSION = 3
_SEPARATOR = 0  # Neither lower-casing nor decomposing reaches across it, or makes one.


@lru_cache(maxsize=8)
def character_table(settings: TokenizerSettings) -> CharacterTable:
    """The table for these settings: what `BasicTokenizer` does with each character by itself."""
    basic = basic_tokenizer(settings)
    entries = np.arange(0, (sys.maxunicode + 1) << VALUE_SHIFT, 1 << VALUE_SHIFT, dtype=np.int32)
    if basic.split_cjk:
        for low, high in CJK_RANGES:
            entries[low : high + 1] |= kinds.IDEOGRAPH

    codes = VARIED_CODES[1:]
    forms = _normal_forms(codes, basic)
    kind = _classify(codes, forms, entries[codes] & kinds.KIND_BITS, basic)
    expansions = forms[kind == kinds.EXPANDING, :_LONGEST_EXPANSION]
    values = forms[:, 0].copy()
    values[kind == kinds.EXPANDING] = np.arange(len(expansions))
    entries[codes] = values << VALUE_SHIFT | kind
    entries[_SEPARATOR] = kinds.DROPPED

    jamo = _hangul_jamo()
    if basic.strip_accents:
        entries[_HANGUL] = (len(expansions) + np.arange(len(jamo))) << VALUE_SHIFT | kinds.EXPANDING
    for token in basic.protect:
        entries[ord(token[0])] |= kinds.MAY_START_PROTECTED
    return CharacterTable(
        entries,
        np.concatenate([expansions, jamo]),
        np.array(list("".join(f"{token} " for token in basic.protect).encode()), np.uint8),
    )


def _normal_forms(codes: Array, basic: BasicTokenizer) -> Array:
    """What each character is normalized to, as a row that is padded with zeros.

    They are normalized as one string, since one at a time would hold up the start of every run.
    """
    text = from_codes(np.stack([codes, np.full_like(codes, _SEPARATOR)], axis=1))
    text = text.lower() if basic.do_lower_case else text
    normal = to_codes(unicodedata.normalize("NFD", text) if basic.strip_accents else text)
    if basic.strip_accents:
        normal = normal[~is_in(normal, "Mn")]
    ends = np.flatnonzero(normal == _SEPARATOR)
    starts = np.append(0, ends[:-1] + 1)
    columns = range(max(_LONGEST_EXPANSION, (ends - starts).max()))
    return np.array([normal[np.minimum(starts + column, ends)] for column in columns]).T


def _classify(codes: Array, forms: Array, usual: Array, basic: BasicTokenizer) -> Array:
    """The kind of each character. `usual` is its kind if it has no other."""
    has_punctuation = are_punctuation(forms).any(axis=1)
    lengths = np.count_nonzero(forms, axis=1)
    is_line_space = np.isin(codes, to_codes("\t\n\r"))
    is_dropped = is_in(codes, "Cc", "Cf") & ~is_line_space | (codes == 0xFFFD)

    # Σ lower-cases to ς at the end of a word, and decomposing sorts the marks that survive it.
    is_contextual = (codes == ord("Σ")) & basic.do_lower_case
    if basic.strip_accents:
        marks = from_codes(codes[is_in(codes, "Mc")])
        sorted_marks = to_codes("".join(filter(unicodedata.combining, marks)))
        is_contextual |= np.isin(forms, sorted_marks).any(axis=1)
    is_contextual |= (lengths > 1) & (has_punctuation | (lengths > _LONGEST_EXPANSION))
    first_that_applies = {
        kinds.DROPPED: is_dropped | (lengths == 0),
        kinds.SPACE: is_in(codes, "Z") | is_line_space,
        kinds.CONTEXTUAL: is_contextual,
        kinds.EXPANDING: lengths > 1,
        kinds.PUNCTUATION: has_punctuation,
    }
    return np.select([*first_that_applies.values()], [*first_that_applies], usual)


def _hangul_jamo() -> Array:
    """Each syllable's initial, vowel and final, by the arithmetic that orders them in Unicode."""
    syllable = np.arange(_HANGUL.stop - _HANGUL.start, dtype=np.int32)
    initial, vowel, final = syllable // (21 * 28), syllable // 28 % 21, syllable % 28
    return np.stack([0x1100 + initial, 0x1161 + vowel, np.where(final, 0x11A7 + final, 0)], axis=1)
