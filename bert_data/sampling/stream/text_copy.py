"""An in-memory store for the planning kernels, in which each piece of a document is a document."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bert_data.arrays import Array
from bert_data.sampling.rows import A
from bert_data.sampling.sentence_kernels import TextArrays
from bert_data.sampling.stream.stores import Spans, Stores


@dataclass(frozen=True)
class TextCopy:
    """Pieces of documents, copied end to end."""

    arrays: TextArrays
    piece_addresses: Array  # where each piece starts in the stores

    def __post_init__(self) -> None:
        for array in self.arrays[:4]:  # As a store's are, so that the same compiled kernels serve.
            array.flags.writeable = False

    @classmethod
    def from_pieces(cls, stores: Stores, pieces: Spans, has_lines: bool) -> Self:
        """Copy ascending pieces. Without `has_lines`, each piece is one sentence."""
        piece_offsets = np.append(0, np.cumsum(pieces.lengths))
        sentences = piece_offsets
        if has_lines:
            sentences = np.append(0, np.cumsum(stores.cut_at_lines(pieces).lengths))
        documents = np.searchsorted(sentences, piece_offsets)
        ids, word_starts, _ = stores.gather(pieces, with_words=True)
        assert word_starts is not None
        arrays = TextArrays(ids, sentences, documents, word_starts, stores.words.tables.pieces)
        return cls(arrays, pieces.starts)

    @classmethod
    def concatenate(cls, *copies: Self) -> Self:
        """Join copies end to end, without reading the stores again."""
        texts = [copy.arrays for copy in copies]
        bits = [np.unpackbits(t.word_starts, count=len(t.ids), bitorder="little") for t in texts]
        arrays = texts[0]._replace(
            ids=np.concatenate([text.ids for text in texts]),
            sentences=_concatenate_offsets([text.sentences for text in texts]),
            documents=_concatenate_offsets([text.documents for text in texts]),
            word_starts=np.packbits(np.concatenate(bits), bitorder="little"),
        )
        return cls(arrays, np.concatenate([copy.piece_addresses for copy in copies]))

    def restore_addresses(self, rows: Array) -> Array:
        """Change the starts of planned rows, in place, from offsets in the copy to addresses."""
        piece_offsets = self.arrays.sentences[self.arrays.documents]
        starts = np.where(rows["lengths"] > 0, rows["starts"], rows["starts"][:, A, None])
        pieces = np.searchsorted(piece_offsets, starts, side="right") - 1
        rows["starts"] = starts - piece_offsets[pieces] + self.piece_addresses[pieces]
        return rows


def _concatenate_offsets(offset_arrays: list[Array]) -> Array:
    """Join arrays of offsets that each start at 0: [0, 2] and [0, 1, 4] give [0, 2, 3, 6]."""
    shifts = np.cumsum([0, *(offsets[-1] for offsets in offset_arrays)])
    shifted = [offsets[:-1] + shift for offsets, shift in zip(offset_arrays, shifts, strict=False)]
    return np.concatenate([*shifted, shifts[-1:]])
