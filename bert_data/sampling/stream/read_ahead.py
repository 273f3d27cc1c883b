"""Making a loader's next batches together with the one that it asks for."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bert_data.arrays import Array
from bert_data.sampling.batch import Batch

_TOKENS_AT_ONCE = 1 << 17


class ReadAhead:
    """A cache of batches. Making one costs about the same for few rows as for a few hundred.

    Each batch that a worker or a rank asks for is its last one, moved on by a fixed number of rows.
    Once that stride has been seen twice, the next batches are made too. A wrong guess costs only
    time, since a row is the same whenever it is made.
    """

    def __init__(self, rows: range, length: int) -> None:
        self._stop, self._rows_at_once = rows.stop, _TOKENS_AT_ONCE // length
        self._last_row = self._stride = 0
        self._ready: dict[bytes, Batch] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_ready": {}}

    def take(self, rows: Array, make: Callable[[Array], Batch]) -> Batch:
        rows = rows.astype(np.int64)
        last = int(rows.max())
        stride = last - self._last_row
        is_regular = stride == self._stride and stride > 0
        self._last_row, self._stride = last, stride
        # Each is handed out once, as the caller may change it.
        if (batch := self._ready.pop(rows.tobytes(), None)) is not None:
            return batch
        if not is_regular or 2 * len(rows) > self._rows_at_once:
            return make(rows)

        moves = range(0, self._stop - last, stride)[: self._rows_at_once // len(rows)]
        wanted = rows + np.array(moves)[:, None]
        made = make(wanted.ravel())
        first, *later = (
            {name: array[start : start + len(rows)] for name, array in made.items()}
            for start in range(0, wanted.size, len(rows))
        )
        self._ready = {it.tobytes(): batch for it, batch in zip(wanted[1:], later, strict=True)}
        return first
