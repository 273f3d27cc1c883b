"""The plain-Python twins of the kernels that hash tokens and texts."""

import unicodedata
from collections.abc import Sequence

from bert_data.native.hashing import MULTIPLIER
from bert_data.store.text_kernels import BASE
from reference.native import mix


def hash_tokens(tokens: Sequence[int]) -> int:
    state = len(tokens)
    for token in tokens:
        state = (state ^ state >> 32 ^ token) * int(MULTIPLIER) % 2**64
    return mix(state)


def hash_text(text: str) -> int:
    words = [word.encode() for word in unicodedata.normalize("NFC", text).split()]
    of_bytes = of_gaps = length = 0
    for word in words:
        for at, byte in enumerate(word):
            of_bytes = (of_bytes + byte * pow(BASE, length, 2**64)) % 2**64
            of_gaps = (of_gaps + (at == 0) * pow(BASE, length, 2**64)) % 2**64
            length += 1
    upper = mix((of_bytes + mix(length)) % 2**64)
    lower = mix((upper + of_gaps) % 2**64)
    return upper >> 32 << 32 | lower % 2**32 >> 1 << 1
