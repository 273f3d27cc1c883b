"""BERT's tokenizer in plain Python: text to words, and words to pieces.

These classes are public. The kernels' tables are derived from them.
"""

import re
import unicodedata
from collections.abc import Container, Iterable

# The prefix of a piece that continues a word: in WordPiece's files, and in our lists of tokens.
CONTINUATION = "##"
MAX_INPUT_CHARS_PER_WORD = 100

CJK_RANGES = (
    (0x3400, 0x4DBF),
    (0x4E00, 0x9FFF),
    (0xF900, 0xFAFF),
    (0x20000, 0x2A6DF),
    (0x2A700, 0x2CEAF),
    (0x2F800, 0x2FA1F),
)
_IDEOGRAPH = re.compile("[" + "".join(f"{chr(low)}-{chr(high)}" for low, high in CJK_RANGES) + "]")


class BasicTokenizer:
    """Cleans text and splits it at whitespace, punctuation and CJK ideographs.

    >>> BasicTokenizer().tokenize("Héllo, 世界!")
    ['hello', ',', '世', '界', '!']

    `strip_accents=None` follows `do_lower_case`. A token in `protect` is cut out of the text
    first, wherever it stands, and is neither changed nor split.
    """

    def __init__(
        self,
        do_lower_case: bool = True,
        *,
        strip_accents: bool | None = None,
        split_cjk: bool = True,
        protect: Iterable[str] = (),
    ) -> None:
        self.do_lower_case = do_lower_case
        self.strip_accents = do_lower_case if strip_accents is None else strip_accents
        self.split_cjk = split_cjk
        self.protect = (protect,) if isinstance(protect, str) else tuple(protect)
        longest_first = sorted(self.protect, key=len, reverse=True)
        self._protected = re.compile("(" + "|".join(map(re.escape, longest_first)) + ")")

    def tokenize(self, text: str | bytes) -> list[str]:
        text = as_text(text)
        parts = self._protected.split(text) if self.protect else [text]
        words: list[str] = []
        for index, part in enumerate(parts):
            words += [part] if index % 2 else self._split(part)
        return words

    def _split(self, text: str) -> list[str]:
        text = "".join(char for char in text if not is_dropped(char))
        if self.split_cjk:
            text = _IDEOGRAPH.sub(r" \g<0> ", text)
        text = " ".join(normalize(word, self) for word in text.split())
        return "".join(f" {char} " if is_punctuation(char) else char for char in text).split()


class WordpieceTokenizer:
    """Splits each word by greedy longest match. A word with no full match is one `unk_token`.

    >>> WordpieceTokenizer({"un", "##aff", "##able"}).tokenize("unaffable unkind")
    ['un', '##aff', '##able', '[UNK]']
    """

    def __init__(
        self,
        vocab: Container[str],
        unk_token: str = "[UNK]",
        max_input_chars_per_word: int = MAX_INPUT_CHARS_PER_WORD,
    ) -> None:
        self.vocab = vocab
        self.unk_token = unk_token
        self.max_input_chars_per_word = max_input_chars_per_word

    def tokenize(self, text: str | bytes) -> list[str]:
        return [piece for word in as_text(text).split() for piece in self._split(word)]

    def _split(self, word: str) -> list[str]:
        if len(word) > self.max_input_chars_per_word:
            return [self.unk_token]
        pieces: list[str] = []
        while word:
            prefix = CONTINUATION if pieces else ""
            for length in range(len(word), 0, -1):
                if prefix + word[:length] in self.vocab:
                    break
            else:
                return [self.unk_token]
            pieces.append(prefix + word[:length])
            word = word[length:]
        return pieces


def as_text(text: str | bytes) -> str:
    """The text as a string. Google's tokenizers take bytes too, and drop those not in UTF-8."""
    if isinstance(text, bytes):
        return text.decode(errors="ignore")
    if not isinstance(text, str):
        raise ValueError(f"expected str or bytes, not {type(text).__name__}")
    return text


def normalize(word: str, basic: BasicTokenizer) -> str:
    """Lower-case a word and strip its accents, if the tokenizer is set to."""
    if basic.do_lower_case:
        word = word.lower()
    return remove_accents(word) if basic.strip_accents else word


def is_dropped(char: str) -> bool:
    """Whether BERT removes a character: control and format characters, and U+FFFD."""
    is_control = unicodedata.category(char) in ("Cc", "Cf") and char not in "\t\n\r"
    return is_control or char == "\ufffd"


def is_ideograph(char: str) -> bool:
    """Whether a character is a CJK ideograph. Hangul and kana are not: they spell words."""
    return _IDEOGRAPH.match(char) is not None


def is_punctuation(char: str) -> bool:
    """Whether BERT splits at a character: Unicode's punctuation, and ASCII symbols such as $."""
    if "!" <= char <= "~":
        return not char.isalnum()
    return unicodedata.category(char).startswith("P")


def remove_accents(text: str) -> str:
    decomposed = unicodedata.normalize("NFD", text)
    return "".join(char for char in decomposed if unicodedata.category(char) != "Mn")
