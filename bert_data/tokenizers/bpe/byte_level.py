"""The byte-level alphabet, and how GPT-2 and CLIP split text into words."""

import html
import sys
from functools import cache

import numpy as np

from bert_data.arrays import Array
from bert_data.errors import import_extra
from bert_data.tokenizers.bpe.pattern_kernels import LETTER, LONE_DIGIT, NUMBER, OTHER, SPACE
from bert_data.tokenizers.unicode import characters_in, compiled, to_codes

END_OF_WORD = "</w>"
# The bytes that valid UTF-8 can hold. Some vocabularies, such as ModernBERT's, lack the others.
BYTES_OF_UTF8 = [*range(0xC0), *range(0xC2, 0xF5)]

QWEN2_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
LLAMA3_PATTERN = QWEN2_PATTERN.replace(r"|\p{N}|", r"|\p{N}{1,3}|")
_CLIP_WORD = r"(?i)'(?:[stmd]|re|ve|ll)|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+"


def _byte_characters() -> str:
    """A visible character for each byte: itself if it is one, else one from U+0100 on."""
    stand_ins = iter(range(0x100, 0x200))
    is_visible = [chr(byte).isprintable() and byte != 0x20 for byte in range(256)]
    return "".join(chr(byte if is_visible[byte] else next(stand_ins)) for byte in range(256))


BYTE_CHARACTERS = _byte_characters()
_BYTE_OF = {char: bytes([byte]) for byte, char in enumerate(BYTE_CHARACTERS)}


def bytes_of(token: str) -> bytes:
    """The bytes that a token of a byte-level vocabulary stands for."""
    return b"".join([_BYTE_OF.get(char) or char.encode() for char in token])


@cache
def character_classes(isolates_digits: bool = False) -> Array:
    """Each code point's class in GPT-2's pattern, by the Unicode that Hugging Face knows."""
    import tokenizers

    classes = np.full(sys.maxunicode + 1, OTHER, np.uint8)
    for kind, pattern in {LETTER: r"\p{L}", NUMBER: r"\p{N}", SPACE: r"\s"}.items():
        # `regex` searches faster, but may know a later Unicode. So the library checks its matches.
        found = characters_in(pattern)
        removing = tokenizers.normalizers.Replace(tokenizers.Regex(pattern + "+"), "")
        classes[to_codes(found)] = kind
        classes[to_codes(removing.normalize_str(found))] = OTHER
    if isolates_digits:  # That step goes by Rust's Unicode, which may be of yet another version.
        splitting = tokenizers.pre_tokenizers.Digits(individual_digits=True)
        parts = splitting.pre_tokenize_str("ab".join(["", *characters_in(r"\p{N}"), ""]))
        classes[[ord(part) for part, _ in parts if len(part) == 1]] = LONE_DIGIT
    return classes


def clip_words(text: str) -> list[str]:
    """The words of a text after OpenAI's cleaning. Each digit is a word."""
    is_clean = text.isascii() and text.isprintable() and "&" not in text
    if not is_clean:
        text = html.unescape(html.unescape(import_extra("ftfy", "bpe").fix_text(text)))
    return compiled(_CLIP_WORD).findall(" ".join(text.split()).lower())
