"""The text that a random B is drawn from, when that may be any source's.

It is an even sample of each source, which depends only on the pass and the window. So it is read
once, and shared by all the sources that plan that window.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bert_data.arrays import Array
from bert_data.sampling.stream.blocks import Blocks
from bert_data.sampling.stream.stores import Spans
from bert_data.sampling.stream.text_copy import TextCopy

_SAMPLE_BLOCKS = 128  # over all sources, each of which gives one at least
_MAX_CACHED_SAMPLES = 6
_TOTAL_WEIGHT = 1 << 40


class RandomNextSample(NamedTuple):
    """The sampled text, and the sources that one planner draws from."""

    text: TextCopy
    piece_ranges: Array  # for each source: its first piece, its end, and the weight of each piece
    shares: Array  # each source's fraction of the draws


class RandomNextPool:
    """Samples `sources`, each in proportion to its tokens."""

    def __init__(self, sources: Sequence[Blocks]) -> None:
        self._sources = sources
        self._source_indices = {blocks.source.name: i for i, blocks in enumerate(sources)}
        token_counts = np.array([blocks.source.tokens for blocks in sources])
        self._shares = token_counts / token_counts.sum()
        self._cache: dict[tuple[int, int], RandomNextSample] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cache": {}}

    def sample_other_sources(
        self, source_name: str, pass_number: int, window: int
    ) -> RandomNextSample:
        """Return the sample of a window, with the source `source_name` left out of the draws."""
        cache, key = self._cache, (pass_number, window)
        if (sample := cache.get(key)) is None:
            sample = self._read_sample(pass_number, window)
            # A new dict, since other threads may be reading this one.
            self._cache = dict([*cache.items(), (key, sample)][-_MAX_CACHED_SAMPLES:])
        is_other = np.arange(len(self._sources)) != self._source_indices[source_name]
        return RandomNextSample(sample.text, sample.piece_ranges[is_other], self._shares[is_other])

    def _read_sample(self, pass_number: int, window: int) -> RandomNextSample:
        copies, piece_ranges, first_piece = [], [], 0
        for blocks, share in zip(self._sources, self._shares.tolist(), strict=True):
            starts, stops = blocks.of_window(pass_number, window % blocks.windows)
            step = math.ceil(len(starts) / (share * _SAMPLE_BLOCKS))
            pieces, _ = blocks.stores.cut_at_documents(Spans(starts[::step], stops[::step]))
            copies.append(TextCopy.from_pieces(blocks.stores, pieces, has_lines=True))
            piece_count = len(pieces.starts)
            weight = compute_piece_weight(share, piece_count)
            piece_ranges.append((first_piece, first_piece + piece_count, weight))
            first_piece += piece_count
        return RandomNextSample(TextCopy.concatenate(*copies), np.array(piece_ranges), self._shares)


def compute_piece_weight(share: float, piece_count: int) -> int:
    """Return the integer weight at which `piece_count` pieces get `share` of the draws."""
    return max(1, round(_TOTAL_WEIGHT * share / piece_count))
