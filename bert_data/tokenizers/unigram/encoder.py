"""The encoder for Unigram: it builds the tables that its kernel needs."""

import string
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bert_data.arrays import Array
from bert_data.tokenizers.driver.encoder import KernelEncoder
from bert_data.tokenizers.driver.punctuation import final_marks
from bert_data.tokenizers.driver.trie_kernels import WORD_START, build_trie
from bert_data.tokenizers.encoder import EncodedLines
from bert_data.tokenizers.spacing import ALL_SPACED, Spacing, with_prefix
from bert_data.tokenizers.unicode import WHITESPACE, to_codes
from bert_data.tokenizers.unigram.kernels import NO_METASPACE, SCRATCH_PER_CHARACTER, UnigramTables

# How far below the rarest piece an unknown character scores, as in SentencePiece.
UNKNOWN_PENALTY = 10.0


class UnigramModel(NamedTuple):
    pieces: Sequence[str]  # empty where text must never give that id
    scores: Sequence[float] | Array
    unknown_id: int
    drops_whitespace: bool  # Else only a space separates words, and each one is a ▁.
    merges_spaces: bool


class UnigramEncoder(KernelEncoder):
    def __init__(self, model: UnigramModel, added_tokens: Mapping[str, int]) -> None:
        lengths = np.fromiter(map(len, model.pieces), np.int64)
        ids, codes = np.flatnonzero(lengths), to_codes("".join(model.pieces))
        is_dropped = np.zeros(ord(WHITESPACE[-1]) + 1, bool)
        is_dropped[to_codes(WHITESPACE)] = model.drops_whitespace
        tables = UnigramTables(
            build_trie(
                symbols=codes,
                lengths=lengths[ids],
                roots=np.full(len(ids), WORD_START),
                values=ids,
            ),
            np.array(model.scores, np.float64),
            model.unknown_id,
            float(np.min(model.scores)) - UNKNOWN_PENALTY,
            is_dropped,
            model.merges_spaces,
        )
        short = {model.pieces[id_]: id_ for id_ in np.flatnonzero(lengths == 1).tolist()}
        ends_in_mark = np.isin(codes[np.cumsum(lengths[ids]) - 1], to_codes(string.punctuation))
        marks = final_marks(short, but={model.pieces[id_][-2:] for id_ in ids[ends_in_mark]})
        super().__init__(tables, marks, added_tokens)

    def encode_sentences(self, text: bytes, spacing: Spacing = ALL_SPACED) -> EncodedLines:
        return self.encode_lines(with_prefix(text, spacing.attached, NO_METASPACE))

    def scratch_size(self, longest_line: int) -> int:
        return SCRATCH_PER_CHARACTER * (longest_line + 2)
