"""Decoding a saved store to a store of text, which filters need and a saved store lacks."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from bert_data.arrays import Array, windows
from bert_data.engine.job import Job
from bert_data.io import files
from bert_data.native.keyed_random import mix, purpose_key
from bert_data.store.blocks import join_slices
from bert_data.store.copying import Selection
from bert_data.store.token_store import TEXT_TYPE, TokenStore
from bert_data.store.view import Part, StoreView
from bert_data.store.writing import NewStore, StoreBlock
from bert_data.tokenizers.encoded import Block, Extent
from bert_data.tokenizers.tokenizer import Tokenizer

# Nobody knows what an [UNK] stood for, so it must not equal another. Each becomes a word of its
# own: four private-use characters, drawn at random from the 4,096 that start with this one.
_UNKNOWN = "\U00100000".encode() * 4
_UNKNOWN_WORD = re.compile("[\U00100000-\U00100fff]{4}")
_BYTES_TO_DRAW = [at for at in range(len(_UNKNOWN)) if at % 4 >= 2]
_SHIFTS = np.arange(len(_BYTES_TO_DRAW), dtype=np.uint64) * np.uint64(6)


def decode_store(job: Job, store: TokenStore, tokenizer: Tokenizer, number: int) -> TokenStore:
    """The text of a store. `number` tells it from the others in the run."""
    decoder = _Decoder.of(tokenizer, int(purpose_key("unknown words", number)))
    decoded = NewStore(job, TEXT_TYPE, inputs=[decoder, store])
    parts = StoreView.of_store(store).parts
    extents = job.run("Sizing the text", partial(_Decoder.extent, decoder), parts)
    read, pieces = partial(_Decoder.blocks, decoder), list(zip(parts, extents, strict=True))
    stored = decoded.recall() or decoded.write("Decoding", read, pieces)
    job.discard_interim_files()
    return stored.store


def with_unknown_tokens(text: str) -> str:
    """Decoded text as it is shown to people."""
    return _UNKNOWN_WORD.sub("[UNK]", text)


@dataclass(frozen=True)
class _Decoder:
    token_bytes: bytes  # of every id, and then a line feed
    bounds: Array
    unknown_id: int | None
    key: int

    @classmethod
    def of(cls, tokenizer: Tokenizer, key: int) -> Self:
        token_bytes = [*tokenizer.token_bytes, b"\n"]
        if (unknown_id := tokenizer.special_ids.unk) is not None:
            has_space = token_bytes[unknown_id].startswith(b" ")
            token_bytes[unknown_id] = (b" " if has_space else b"") + _UNKNOWN
        return cls(b"".join(token_bytes), np.cumsum([0, *map(len, token_bytes)]), unknown_id, key)

    def identity(self) -> list[object]:
        return [files.hash_of(self.token_bytes + self.bounds.tobytes()), self.unknown_id, self.key]

    def extent(self, part: Part, path: Path) -> Extent:
        text, sizes = part.open(), np.diff(self.bounds)
        tokens = text.tokens_of(part.documents)
        size = sum(int(sizes[ids].sum()) for ids in windows(text.ids[tokens.start : tokens.stop]))
        sentences = int(np.ptp(text.sentence_bounds(part.documents)))
        return Extent(size + sentences, sentences, len(part.documents))

    def blocks(self, part: Part) -> Iterator[StoreBlock]:
        text = part.open()
        first_token = text.tokens_of(part.documents).start
        for block in Selection.of_documents(text, part.documents).blocks():
            decoded = self._decode(block.tokens, first_token)
            yield block._replace(tokens=decoded, is_word_start=None)
            first_token += len(block.tokens.ids)

    def _decode(self, block: Block, first_token: int) -> Block:
        line_feed = len(self.bounds) - 2
        ids = np.insert(block.ids.astype(np.int64), block.sentence_ends, line_feed)
        starts, stops = self.bounds[ids], self.bounds[ids + 1]
        text = join_slices(np.frombuffer(self.token_bytes, np.uint8), starts, stops)
        ends = np.cumsum(stops - starts)

        places = first_token + np.flatnonzero(block.ids == self.unknown_id)
        draws = mix(np.uint64(self.key) + places.astype(np.uint64))
        word_starts = ends[ids == self.unknown_id] - len(_UNKNOWN)
        bits = (draws[:, None] >> _SHIFTS & np.uint64(0x3F)).astype(np.uint8)
        text[word_starts[:, None] + _BYTES_TO_DRAW] |= bits
        return Block(text, ends[ids == line_feed], block.breaks)
