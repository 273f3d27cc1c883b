"""The word cache in front of the library, for pipelines in which no step looks past a space."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bert_data.arrays import Array
from bert_data.tokenizers.bpe.byte_level import character_classes
from bert_data.tokenizers.driver.cache_kernels import IDS_PADDING
from bert_data.tokenizers.driver.encoder import KernelEncoder
from bert_data.tokenizers.driver.punctuation import final_marks
from bert_data.tokenizers.driver.text_kernels import TEXT_PADDING
from bert_data.tokenizers.encoder import EncodedLines
from bert_data.tokenizers.fallback.kernels import NOT_CACHED, CacheOnly, remember_all


class EncodedWords(NamedTuple):
    ids: Array
    counts: Array  # of each word's ids
    unknown: dict[int, bytes]  # by a word's number, its unknown parts, each followed by LF


class CachedEncoder(KernelEncoder):
    """Looks each pre-token up in the cache, and has the missing ones encoded all at once."""

    cache_slot_bits = 18  # A miss costs far more here than waiting for memory does.

    def __init__(self, encode_words: Callable[[Sequence[bytes]], EncodedWords]) -> None:
        super().__init__(CacheOnly(character_classes()), final_marks({}), added_tokens={})
        self._encode_words = encode_words

    def scratch_size(self, longest_line: int) -> int:
        return 0

    def encode_lines(self, text: bytes) -> EncodedLines:
        lines = super().encode_lines(text)
        if not (missing := lines.unknown_words.split(b"\n")[:-1]):
            return lines
        numbers = {word: number for number, word in enumerate(dict.fromkeys(missing))}
        encoded = self._encode_words(list(numbers))
        self._remember(list(numbers), encoded)

        # Each id, or each missing pre-token, stands for a slice of all the ids that we now have.
        which = np.fromiter(map(numbers.__getitem__, missing), np.int64, len(missing))
        known, is_missing = lines.flagged_ids, lines.flagged_ids == NOT_CACHED
        starts, counts = np.arange(len(known)), np.ones(len(known), np.int64)
        starts[is_missing] = len(known) + (np.cumsum(encoded.counts) - encoded.counts)[which]
        counts[is_missing] = encoded.counts[which]
        ends = np.cumsum(counts)
        places = np.arange(ends[-1]) + np.repeat(starts + counts - ends, counts)
        lines.line_ends[:, 0] = np.append(0, ends)[lines.line_ends[:, 0]]
        unknown = [encoded.unknown[it] for it in which[np.isin(which, [*encoded.unknown])].tolist()]
        ids = np.concatenate([known, encoded.ids])[places]
        return EncodedLines(text, ids, lines.line_ends, b"".join(unknown))

    def _remember(self, words: Sequence[bytes], encoded: EncodedWords) -> None:
        """All but those with unknown parts, which must be seen, and noted, every time."""
        sizes = np.fromiter(map(len, words), np.int64, len(words))
        stops, ends = np.cumsum(sizes), np.cumsum(encoded.counts)
        bounds = np.stack([stops - sizes, stops, ends - encoded.counts, ends], axis=1)
        remember_all(
            self._tables,
            self._workspace.cache,
            np.frombuffer(b"".join([*words, bytes(TEXT_PADDING)]), np.uint8),
            np.pad(encoded.ids, (0, IDS_PADDING)),
            np.delete(bounds, np.array([*encoded.unknown], np.int64), axis=0),
        )
