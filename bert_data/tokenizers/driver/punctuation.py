"""The table that lets the kernel take a final punctuation mark off a pre-token.

Then ` cat`, ` cat,` and ` cat.` share one entry in the cache, which spares a third of its misses.
"""

import string
from collections.abc import Iterable, Mapping

import numpy as np

from bert_data.arrays import Array
from bert_data.tokenizers.driver.kernels import STAYS

LETTERS_AND_DIGITS = (string.ascii_letters + string.digits).encode()


def final_marks(
    ids: Mapping[str, int], after: bytes = LETTERS_AND_DIGITS, but: Iterable[str] = ()
) -> Array:
    """For the last two bytes of a pre-token: the id of the last one, or STAYS.

    An ASCII mark that has an id comes off `after` these bytes, `but` not in these pairs of
    characters. The caller knows that it is then a token by itself, and affects no other.
    """
    table = np.full((256, 256), STAYS, np.int32)
    for mark in ids.keys() & set(string.punctuation):
        table[[*after.replace(mark.encode(), b"")], ord(mark)] = ids[mark]
    for pair in but:
        if len(pair) == 2:
            table[pair[0].encode()[-1], pair[1].encode()[0]] = STAYS
    return table


def leave_whole(table: Array, tokens: Iterable[bytes]) -> None:
    """Keep the marks on that may be part of one of these tokens, or come right after one."""
    for token in tokens:
        table[token[-1]] = table[:, token[-1]] = STAYS
