"""Dealing a source's tokens out to the windows of a pass.

The source is cut into equal blocks, at other places in each pass. Consecutive blocks make a
stratum, which has one for each window, and deals them out by a permutation of its own. So a window
is an even sample of the whole source, and all give nearly the same number of rows.

None of this depends on the length of a row, so a phase can take a pass over from another.
"""

from dataclasses import dataclass

import numpy as np

from bert_data.arrays import Array
from bert_data.native.keyed_random import purpose_key
from bert_data.sampling.stream.kernels import permute
from bert_data.sampling.stream.stores import SourceText, Spans, Stores

BLOCK_TOKENS = 1 << 14
WINDOW_TOKENS = 1 << 23


@dataclass(frozen=True)
class Blocks:
    stores: Stores
    source: SourceText
    seed: int

    @property
    def windows(self) -> int:
        """Their number in a pass."""
        return -(-self.source.tokens // WINDOW_TOKENS)

    def of_window(self, pass_number: int, window: int) -> Spans:
        """A window's blocks, in ascending order."""
        tokens, windows = self.source.tokens, self.windows
        strata = -(-tokens // (windows * BLOCK_TOKENS))
        purpose = purpose_key(self.seed, "blocks", self.source.name, pass_number)
        dealt = np.empty(strata, np.int64)
        permute(window, windows, purpose, dealt)
        numbers, count = np.arange(strata) * windows + dealt, strata * windows

        size, rest = divmod(tokens, count)
        shift = int(purpose) % size
        starts, stops = (it * size + it * rest // count + shift for it in (numbers, numbers + 1))
        # The last block goes on at the start of the source.
        starts, stops = np.append(starts[-1] - tokens, starts), np.append(stops[-1] - tokens, stops)
        return self._in_stores(starts, stops)

    def _in_stores(self, starts: Array, stops: Array) -> Spans:
        """The addresses of some ranges of the source's own tokens, each cut at a good place."""
        found = []
        before = 0
        for first, end in zip(*self.source.spans, strict=True):
            bounds = (np.stack([starts, stops]) - before + first).clip(first, end)
            is_inner = (bounds > first) & (bounds < end)
            bounds[is_inner] = self.stores.snap(bounds[is_inner]).clip(first, end)
            found.append(bounds[:, bounds[0] < bounds[1]])
            before += end - first
        return Spans(*np.concatenate(found, axis=1))
