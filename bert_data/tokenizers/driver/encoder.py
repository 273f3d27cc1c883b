"""The base class of the compiled encoders, and the buffers that they reuse between calls."""

import threading
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from bert_data.arrays import Array
from bert_data.readers.documents import as_one_line
from bert_data.tokenizers.driver.cache_kernels import IDS_PADDING, new_cache
from bert_data.tokenizers.driver.kernels import (
    CUTS_PADDING,
    PREFETCH_DISTANCE,
    UPCOMING,
    AddedTokens,
    Buffers,
    encode_pre_tokens,
    find_cuts,
)
from bert_data.tokenizers.driver.punctuation import leave_whole
from bert_data.tokenizers.driver.text_kernels import TEXT_PADDING
from bert_data.tokenizers.driver.trie_kernels import WORD_START, build_trie
from bert_data.tokenizers.encoder import EncodedLines, Encoder
from bert_data.tokenizers.spacing import NO_PREFIX, PrefixSpace


class TextBuffers(threading.local):
    """One thread's padded copy of some text. Reusing it avoids a page fault every 4 KB."""

    def __init__(self) -> None:
        self.allocate(0)

    def load(self, text: bytes) -> None:
        """Copy the text in, and make room for whatever it yields."""
        if text[-1:] not in b"\n":
            raise ValueError("the kernels need text that ends in a line feed")
        if len(text) + TEXT_PADDING > len(self.text):
            self.allocate(len(text) * 5 // 4)
        self.text[: len(text)] = np.frombuffer(text, np.uint8)
        self.text[len(text) : len(text) + TEXT_PADDING] = 0

    def allocate(self, size: int) -> None:
        """Make room for `size` bytes of text. A subclass adds the arrays that its kernel fills."""
        self.text = np.empty(size + TEXT_PADDING, np.uint8)


class KernelEncoder(Encoder):
    """An encoder that runs the shared kernel with one family's tables.

    The family implements `encode_pre_token` and `stands_alone` for the type of its tables.
    """

    cache_slot_bits = 17  # 8 MB. A larger cache gains less than it loses by waiting for memory.

    def __init__(
        self,
        tables: Any,
        marks: Array,
        added_tokens: Mapping[str, int],
        prefix: PrefixSpace = NO_PREFIX,
    ) -> None:
        """`marks` are those of `final_marks`."""
        leave_whole(marks, map(as_one_line, added_tokens))
        self._tables, self._marks = tables, marks
        self._added = _added_tokens(added_tokens, prefix)
        self._workspace = _Workspace(self.cache_slot_bits)

    @abstractmethod
    def scratch_size(self, longest_line: int) -> int:
        """How much of `Buffers.scratch` the family needs."""

    def encode_in_python(self, pre_token: bytes) -> tuple[Array, bytes]:
        """The ids and the unknown words of a pre-token that the family's kernel cannot encode."""
        raise NotImplementedError

    def encode_lines(self, text: bytes) -> EncodedLines:
        work = self._workspace
        work.load(text)
        padded, cuts = work.text, work.cuts
        total, longest_line = find_cuts(padded, len(text), cuts)
        scratch = np.empty(self.scratch_size(longest_line), np.int64)
        out = Buffers(work.cache, work.upcoming, work.ids, work.line_ends, work.unknown, scratch)
        tables = self._tables, self._added, self._marks
        index = count = lines = unknown = 0
        unknown_in_python = []
        while True:
            index, count, lines, unknown = encode_pre_tokens(
                *tables, padded, cuts, total, out, index, count, lines, unknown
            )
            if index == total:
                break
            ids, unknown_words = self.encode_in_python(text[cuts[index] : cuts[index + 1]])
            out.ids[count : count + len(ids)] = ids
            unknown_in_python.append(unknown_words)
            index += 1
            count += len(ids)
        unknown_words = b"".join([out.unknown[:unknown].tobytes(), *unknown_in_python])
        return EncodedLines(text, out.ids[:count], out.line_ends[:lines], unknown_words)


class _Workspace(TextBuffers):
    """One thread's word cache and buffers."""

    def __init__(self, cache_slot_bits: int) -> None:
        super().__init__()
        self.cache = new_cache(cache_slot_bits)
        self.upcoming = np.empty(PREFETCH_DISTANCE, UPCOMING)

    def allocate(self, size: int) -> None:
        super().allocate(size)
        self.cuts = np.empty(size + CUTS_PADDING, np.int32)
        # A byte yields one id at most, and one more for the space that Unigram puts before a word.
        self.ids = np.empty(2 * size + IDS_PADDING, np.int32)
        self.line_ends = np.empty((size, 2), np.int32)
        self.unknown = np.empty(4 * size, np.uint8)


def _added_tokens(ids: Mapping[str, int], prefix: PrefixSpace) -> AddedTokens:
    token_bytes = [as_one_line(token) for token in ids]
    starts_one = np.zeros(256 if ids else 0, bool)
    starts_one[[each[0] for each in token_bytes]] = True
    trie = build_trie(
        symbols=np.frombuffer(b"".join(token_bytes), np.uint8),
        lengths=np.array([*map(len, token_bytes)]),
        roots=np.full(len(ids), WORD_START),
        values=np.array([*ids.values()]),
    )
    return AddedTokens(trie, starts_one, prefix.after_added, ord(max(" " + prefix.unless_before)))
