"""Interleaving sources by their shares, so that any row's source is known without the rows before.

The sources are halved again and again. Of the first n rows of a group, a fixed fraction, rounded,
goes to its first half. So any stretch of rows has each source's share, to within a few rows.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from bert_data.arrays import Array

_FRACTION_BITS = 22
MOST_ROWS = 1 << 40  # so that a row times a fraction fits 64 bits


def rows_by_source(
    weights: Sequence[float], rows: Array, first_source: int = 0
) -> Iterator[tuple[int, Array, Array]]:
    """Each source that has some of the rows: which those are, and their numbers among its own."""
    if len(weights) == 1:
        yield first_source, np.arange(len(rows)), rows
        return
    half = len(weights) // 2
    before, through = (_in_first_half(weights, each) for each in (rows, rows + 1))
    groups = [
        (weights[:half], first_source, np.flatnonzero(through > before), before),
        (weights[half:], first_source + half, np.flatnonzero(through == before), rows - before),
    ]
    for some_weights, first, places, numbers in groups:
        if len(places):
            for source, chosen, own in rows_by_source(some_weights, numbers[places], first):
                yield source, places[chosen], own


def count_rows(weights: Sequence[float], rows: int) -> list[int]:
    """How many of the first rows each source has."""
    if len(weights) == 1:
        return [rows]
    half, first = len(weights) // 2, int(_in_first_half(weights, np.array(rows)))
    return count_rows(weights[:half], first) + count_rows(weights[half:], rows - first)


def _in_first_half(weights: Sequence[float], rows: Array) -> Array:
    share = sum(weights[: len(weights) // 2]) / (sum(weights) or 1)
    return rows * round(share * 2**_FRACTION_BITS) + (1 << _FRACTION_BITS - 1) >> _FRACTION_BITS
