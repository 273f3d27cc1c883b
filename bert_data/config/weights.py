"""A source's weight in the mix, and the passes over each source that the weights come to."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from bert_data.errors import UsageError

SHARES_TOLERANCE = 0.011  # Three times 0.33 will do.


class Weight(NamedTuple):
    repeat: float = 1.0
    share: float | None = None  # of the mix, outright

    @classmethod
    def of(cls, table: Mapping[str, Any]) -> Self:
        """That of a checked `[[source]]` table."""
        share = table.get("share")
        return cls(float(table.get("repeat", 1)), None if share is None else float(share))

    def __str__(self) -> str:
        return f"a share of {self.share:g}" if self.share else f"a repeat of {self.repeat:g}"


def check_shares(weights: Sequence[Weight]) -> None:
    total = math.fsum(weight.share or 0 for weight in weights)
    if weights and all(weight.share for weight in weights):
        if abs(total - 1) > SHARES_TOLERANCE:
            raise UsageError(
                f"the sources' shares add up to {total:g}",
                "make that 1, or leave one out, so that its source takes the rest",
            )
    elif total > 1 - 1e-9:
        raise UsageError(
            f"the sources' shares add up to {total:g}, which leaves nothing for those with none",
            "lower them",
        )


def count_passes(sizes: Sequence[int], weights: Sequence[Weight], exponent: float) -> list[float]:
    """The passes over each source that give it its share.

    Those that have none divide the rest by their sizes to the power `exponent`. That keeps the
    total, unless there are only repeats, which then multiply the result.
    """
    check_shares(weights)
    scale = sum(sizes) / (sum(size**exponent for size in sizes if size) or 1)
    passes = [
        weight.repeat * scale * size ** (exponent - 1) if size and not weight.share else 0.0
        for size, weight in zip(sizes, weights, strict=True)
    ]
    if given := math.fsum(weight.share or 0 for weight in weights):
        others = sum(size * count for size, count in zip(sizes, passes, strict=True))
        passes = [
            size and sum(sizes) * (it.share / size if it.share else (1 - given) * count / others)
            for size, it, count in zip(sizes, weights, passes, strict=True)
        ]
    return [float(f"{count:.9g}") for count in passes]
