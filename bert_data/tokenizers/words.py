"""Finding the words in token ids, for every kind of masking and every family of tokenizer.

- A space starts a word, and punctuation is a word of its own.
- Chinese, Japanese, Thai and similar scripts have no spaces. There each token is a word, and is
  joined to its neighbour only where the two share a character.
- If such text has been segmented with spaces, it keeps those words.

Only the ids are needed, so this works on any store or shard.
"""

from functools import cache

import numpy as np

from bert_data.arrays import Array
from bert_data.tokenizers.tokenizer import Tokenizer
from bert_data.tokenizers.unicode import VARIED_CODES, WHITESPACE, are_punctuation, to_codes
from bert_data.tokenizers.word_kernels import (
    ALWAYS_SPLIT,
    ENDS_SEQUENCE,
    LENGTH_SHIFT,
    PIECE,
    SEPARATE,
    STOP,
    WIDE_STOP,
    WordTables,
    add_word_starts,
    describe_pieces,
)
from bert_data.tokenizers.wordpiece.plain import CJK_RANGES

# The scripts without spaces. Three Thai letters say about as much as one ideograph.
_IDEOGRAPH_LENGTH, _SYLLABLE_LENGTH, _LETTER_LENGTH = 3, 2, 1
_IDEOGRAPHS = (*CJK_RANGES, (0x2CEB0, 0x323AF))
_SYLLABLES = (
    (0x3005, 0x3007),  # 々, 〆 and 〇
    (0x3040, 0x312F),  # Hiragana, Katakana and Bopomofo
    (0x31F0, 0x31FF),  # Katakana for Ainu
    (0xA000, 0xA48F),  # Yi
    (0xFF66, 0xFF9F),  # half-width Katakana
)
_LETTERS = (
    (0x0E00, 0x0EFF),  # Thai and Lao
    (0x0F00, 0x109F),  # Tibetan and Burmese
    (0x1780, 0x17FF),  # Khmer
    (0x1950, 0x19DF),  # Tai Le and New Tai Lue
    (0x1A20, 0x1AAF),  # Tai Tham
    (0x1B00, 0x1B7F),  # Balinese
    (0xA980, 0xA9FF),  # Javanese, and more Burmese
    (0xAA60, 0xAADF),  # more Burmese, and Tai Viet
)
_CODE_POINTS = 0x323B1
_STOPS, _WIDE_STOPS = ".!?…։؟۔।።", "。！？｡။។"


class WordFinder:
    """Finds the words in the ids of one vocabulary."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        is_bert = tokenizer.splits_like_bert
        token_bytes = tokenizer.token_bytes
        self.tables = WordTables(
            pieces=np.zeros(len(token_bytes), PIECE),
            characters=character_flags(is_bert, is_bert and bool(tokenizer.settings.split_cjk)),
            token_bytes=np.frombuffer(b"".join(token_bytes), np.uint8).copy(),
            offsets=np.append(0, np.cumsum(np.fromiter(map(len, token_bytes), np.int64))),
            marks_continuations=is_bert,
        )
        describe_pieces(self.tables, np.arange(len(token_bytes)))
        special = tokenizer.special_ids
        for id_ in {special.cls, special.sep} - {None}:
            self.tables.pieces["last"][id_] |= ENDS_SEQUENCE
        if special.unk is not None:  # It is written with brackets, but stands for letters.
            self.tables.pieces[special.unk] = (ALWAYS_SPLIT * is_bert, ALWAYS_SPLIT * is_bert, 0, 0)
        self.unknown_id = special.unk
        self._marked_starts = tokenizer.starts_word
        self._identity = tokenizer.identity()

    def identity(self) -> list[object]:
        return self._identity

    def hidden_continuations(self, ids: Array, known: Array) -> Array:
        """For each token, whether it continues a word although its piece would start one."""
        return self._marked_starts[ids] & (known == 0)

    def in_rows(self, ids: Array, lengths: Array, known: Array | None = None) -> Array:
        """1 for each token of these padded rows that starts a word. The arrays are int32.

        `known` has the starts that were seen in the text, and is added to in place. It tells more
        than the pieces only for segmented ideographs, whose spaces WordPiece drops.
        """
        rows, width = ids.shape
        if known is None:
            known = (self._marked_starts[ids] & (np.arange(width) < lengths[:, None])).astype("i4")
        firsts = np.arange(rows) * width
        add_word_starts(self.tables, ids.ravel(), firsts, firsts + lengths, known.ravel())
        return known

    def in_text(self, ids: Array, bounds: Array, known: Array) -> Array:
        """The same for running text, whose sentences or documents start at `bounds`."""
        starts = known.astype(np.int32)
        add_word_starts(self.tables, ids.astype(np.int32), bounds[:-1], bounds[1:], starts)
        return starts


@cache
def character_flags(splits_punctuation: bool, splits_ideographs: bool) -> Array:
    """The flags of each code point, given what the tokenizer itself makes words of."""
    flags = np.zeros(_CODE_POINTS, np.uint8)
    for ranges, flag in (
        (_LETTERS, _LETTER_LENGTH << LENGTH_SHIFT),
        (_SYLLABLES, _SYLLABLE_LENGTH << LENGTH_SHIFT),
        (_IDEOGRAPHS, ALWAYS_SPLIT if splits_ideographs else _IDEOGRAPH_LENGTH << LENGTH_SHIFT),
    ):
        for first, last in ranges:
            flags[first : last + 1] = flag
    codes = VARIED_CODES[VARIED_CODES < _CODE_POINTS]
    flags[to_codes(WHITESPACE + "\x1c\x1d\x1e\x1f")] = SEPARATE
    flags[codes[are_punctuation(codes)]] = SEPARATE | ALWAYS_SPLIT * splits_punctuation
    flags[to_codes(_STOPS)] |= STOP
    flags[to_codes(_WIDE_STOPS)] |= WIDE_STOP
    return flags
