"""Finds the mask weight of every token of a store, once for all the passes over it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bert_data.arrays import Array
from bert_data.engine.job import Job
from bert_data.engine.shared_files import (
    FileSlice,
    WrittenRegion,
    hashed_file,
    join_regions,
    make_room,
    open_region,
)
from bert_data.sampling.masking.masker import Masker
from bert_data.sampling.masking.weight_kernels import ORDINARY_WEIGHT
from bert_data.store.token_store import MASK_WEIGHT, StoredText, TokenStore, tokens_for_a_task
from bert_data.tokenizers.words import WordFinder

_TOKENS_AT_ONCE = 1 << 17


class _WeighedRegion(NamedTuple):
    written: WrittenRegion
    has_weights: bool


class _Weighed(NamedTuple):
    slices: list[FileSlice]
    has_weights: bool


@dataclass(frozen=True)
class _Regions:
    """The last task's item. Its key depends only on the inputs, and names the file."""

    inputs: object
    weighed: Sequence[_WeighedRegion] = field(default=(), compare=False)


def weigh_store(
    job: Job, store: TokenStore, masker: Masker, words: WordFinder
) -> tuple[TokenStore, bool]:
    """The store with its `mask_weights`, and whether any of them is not the ordinary one."""
    inputs = [store, masker.weights_record, words]
    finishing = job.stage("Finishing the weights", _finish)
    key = finishing.task(_Regions(inputs)).key
    path = job.scratch / f"{key}.weights"
    finished = job.recall(finishing, _Regions(inputs))
    if not finished:
        text = store.open()
        make_room(path, len(text.ids) * MASK_WEIGHT.itemsize)
        regions = _cut(text, range(len(text.ids)), tokens_for_a_task(len(text.ids)))
        weighed = job.run("Weighing", partial(_weigh_region, key, store, masker, words), regions)
        [finished] = job.run_stage(finishing, [_Regions(inputs, weighed)])
    weights = hashed_file(path, finished.slices)
    return store.with_array("mask_weights", weights), finished.has_weights


def _cut(text: StoredText, tokens: range, step: int) -> Iterator[range]:
    """Divide some tokens between sentences, into ranges of about `step`."""
    offsets = text.sentence_offsets
    starts = offsets[np.searchsorted(offsets, np.arange(tokens.start, tokens.stop, step))]
    return (range(*bounds) for bounds in pairwise(sorted({*starts.tolist(), tokens.stop})))


def _weigh_region(
    key: str, store: TokenStore, masker: Masker, words: WordFinder, tokens: range, prefix: Path
) -> _WeighedRegion:
    text, has_weights = store.open(), False
    place = range(tokens.start * MASK_WEIGHT.itemsize, tokens.stop * MASK_WEIGHT.itemsize)
    with open_region(prefix.with_name(f"{key}.weights"), place) as writer:
        for some in _cut(text, tokens, _TOKENS_AT_ONCE):
            weights = _weigh(text, masker, words, some)
            has_weights = has_weights or bool((weights != ORDINARY_WEIGHT).any())
            writer.write(weights.view(np.uint8))
    return _WeighedRegion(writer.finish(f"{prefix}.edges"), has_weights)


def _weigh(text: StoredText, masker: Masker, words: WordFinder, tokens: range) -> Array:
    """The weights of some whole sentences. An entry of several words matches within one."""
    first, last = np.searchsorted(text.sentence_offsets, [tokens.start, tokens.stop])
    bounds = text.sentence_offsets[first : last + 1] - tokens.start
    ids = text.ids[tokens.start : tokens.stop].astype(np.int32)
    boundaries = text.find_word_starts(words, tokens.start, tokens.stop)
    return masker.weigh(ids, boundaries, bounds[:-1], bounds[1:])


def _finish(regions: _Regions, prefix: Path) -> _Weighed:
    """Write the edges between the regions, which completes the file."""
    slices = join_regions(prefix.with_suffix(".weights"), [it.written for it in regions.weighed])
    return _Weighed(slices, any(each.has_weights for each in regions.weighed))
