"""`Encoder`, the part of a tokenizer that turns lines of text into ids, and its result."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bert_data.arrays import Array
from bert_data.readers.documents import as_one_line, with_line_ends
from bert_data.tokenizers.driver.text_kernels import JOINED, mark_word_starts
from bert_data.tokenizers.encoded import Block
from bert_data.tokenizers.spacing import ALL_SPACED, Spacing


@dataclass(frozen=True)
class EncodedLines:
    """The ids of some lines of text. The arrays are valid until this thread encodes again."""

    text: bytes
    flagged_ids: Array  # Some have the JOINED bit set.
    line_ends: Array  # [lines, 2]: the number of ids so far, and the offset of the line's LF
    unknown_words: bytes = b""  # each followed by LF

    def ids(self, dtype: str) -> Array:
        # Narrowing to 16 bits drops the flag too.
        ids = self.flagged_ids
        return ids.astype(dtype) if dtype == "uint16" else (ids & ~JOINED).view(dtype)

    def word_starts(self, starts_word: Array) -> tuple[Array, int]:
        """Whether each token starts a word, and how many are ideographs in unsegmented lines.

        `starts_word` says for each id whether its piece can start one.
        """
        is_start = np.empty(len(self.flagged_ids), bool)
        text = np.frombuffer(self.text, np.uint8)
        line_ends = self.line_ends.astype(np.int64)
        return is_start, mark_word_starts(text, self.flagged_ids, line_ends, starts_word, is_start)

    def lines_with_tokens(self) -> Array:
        return np.flatnonzero(np.diff(self.line_ends[:, 0], prepend=0))

    def per_line(self) -> list[list[int]]:
        ids = self.ids("int32").tolist()
        ends = self.line_ends[:, 0].tolist()
        return [ids[start:stop] for start, stop in zip([0, *ends], ends, strict=False)]

    def blank_lines(self) -> Array:
        """The lines that end a document."""
        ends, stops = self.line_ends.T
        starts = np.concatenate([[0], stops[:-1] + 1])
        is_blank = starts == stops
        # As in Google's script, a line of control characters has no tokens, yet is not blank.
        for line in np.flatnonzero((np.diff(ends, prepend=0) == 0) & ~is_blank):
            text = with_line_ends(self.text[starts[line] : stops[line]])
            is_blank[line] = text.decode().isspace()
        return np.flatnonzero(is_blank)

    def block(self, dtype: str) -> Block:
        """The lines as sentences, with a document break at each blank one."""
        sentences = self.lines_with_tokens()
        breaks = np.searchsorted(sentences, self.blank_lines())
        return Block(self.ids(dtype), self.line_ends[sentences, 0], breaks)


class Encoder(ABC):
    """Turns text into ids. Threads may share one."""

    @abstractmethod
    def encode_lines(self, text: bytes) -> EncodedLines:
        """Encode valid UTF-8 whose every line ends in LF. It may hold stand-ins for line ends."""

    def encode_texts(self, texts: Sequence[str]) -> EncodedLines:
        """Encode each text as one line, whatever it holds."""
        return self.encode_lines(b"".join([_as_line(text) + b"\n" for text in texts]))

    def encode_sentences(self, text: bytes, spacing: Spacing = ALL_SPACED) -> EncodedLines:
        """Encode tidy lines that will be joined into running text, with this spacing."""
        return self.encode_lines(text)

    def encode_documents(self, text: bytes) -> EncodedLines:
        """Encode verbatim documents, each on a line."""
        return self.encode_lines(text)


def _as_line(text: str) -> bytes:
    try:
        return as_one_line(text)
    except UnicodeEncodeError:  # Half of a surrogate pair becomes U+FFFD.
        return as_one_line(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
