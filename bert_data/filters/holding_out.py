"""Holding documents out for `eval`, and finding those among them that `train` nearly has."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from bert_data.arrays import Array, map_array
from bert_data.display import share
from bert_data.engine.job import Job
from bert_data.filters.kernels import NO_NGRAM, NOT_FOUND, look_up
from bert_data.filters.log import Cause, drops_by_file
from bert_data.filters.matching import distinct
from bert_data.filters.words import NgramSet, Words, read_batches
from bert_data.io.files import HashedFile
from bert_data.store.text_hashes import is_held_out, is_of_ids
from bert_data.store.view import Part, StoreView

EVAL_OVERLAP = Cause(
    "eval-overlap", "was held out, but train has most of its 13-grams", "--eval-fraction"
)

NGRAM_WORDS = 13  # as in GPT-3's decontamination
_MOST_IN_TRAIN = 0.5
# The n-grams of this much eval text are sorted in memory. Of more, an even sample is taken.
BYTES_COMPARED = 40 << 20


def hold_out(job: Job, view: StoreView, fraction: float) -> dict[str, StoreView]:
    """The documents of `train` and, if there is a fraction to hold out, of `eval`."""
    if not fraction:
        return {"train": view}
    held_out, others = view.split(job, "Holding out", partial(_is_held_out, fraction))
    return {"train": others, "eval": held_out}


def _is_held_out(fraction: float, part: Part) -> Array:
    return is_held_out(part.text_hashes(), fraction)


def count_moved(before: Part, after: Part, fraction: float) -> int:
    """How many chosen documents changed splits when sentences were removed from them."""
    has_moved = _is_held_out(fraction, before) != _is_held_out(fraction, after)
    return int(np.count_nonzero(has_moved & after.is_chosen()))


class _Measured(NamedTuple):
    drops: HashedFile
    ngrams: int  # of the documents that stay
    in_train: int


@dataclass(frozen=True)
class Overlap:
    """What `train` has of each document in `eval`."""

    parts: Sequence[_Measured]

    @classmethod
    def measure(cls, job: Job, view: StoreView, fraction: float) -> Self:
        views = hold_out(job, view, fraction)
        train, held_out = views["train"], views["eval"]
        step = 1 + held_out.of_text().size.tokens // BYTES_COMPARED
        [wanted] = job.run("Listing eval's n-grams", partial(_list_ngrams, step), [held_out])
        found = job.run("Comparing splits", partial(_search, wanted), train.parts)
        [in_train] = job.run("Joining the overlap", _union, [found])
        measure = partial(_measure, wanted, in_train, step)
        return cls(job.run("Measuring the overlap", measure, held_out.parts))

    @property
    def share(self) -> float:
        """The share of the n-grams that train has, in the documents that stay in eval."""
        return share(sum(it.in_train for it in self.parts), sum(it.ngrams for it in self.parts))

    def drops(self, part: Part) -> Array:
        return drops_by_file([each.drops for each in self.parts], part)


def _samples(step: int, part: Part) -> Iterator[tuple[Array, Words, Array]]:
    """Yield each batch's indices, words and n-grams. All but every `step`th n-gram is NO_NGRAM."""
    for indices, batch in read_batches(part):
        words = batch.respaced_words
        ngrams = words.ngrams(NGRAM_WORDS)
        firsts = words.for_each_word(np.append(0, words.ends[:-1]))
        ngrams[(np.arange(len(ngrams)) - firsts) % step != 0] = NO_NGRAM
        yield indices, words, ngrams


def _list_ngrams(step: int, view: StoreView, path: Path) -> NgramSet:
    samples = (ngrams for part in view.parts for _, _, ngrams in _samples(step, part))
    every = [np.zeros(0, np.uint64), *(ngrams[ngrams != NO_NGRAM] for ngrams in samples)]
    return NgramSet.write(path, distinct(np.concatenate(every)))


def places_among(wanted: tuple[Array, Array], ngrams: Array) -> Array:
    places = np.empty(len(ngrams), np.int64)
    look_up(*wanted, ngrams, places)
    return places


def _search(wanted: NgramSet, part: Part, path: Path) -> HashedFile:
    """Write a bit for each wanted n-gram, which says whether the part has it."""
    opened = wanted.open()
    is_found = np.zeros(len(opened[1]), bool)
    for _, batch in read_batches(part):
        places = places_among(opened, batch.respaced_words.ngrams(NGRAM_WORDS))
        is_found[places[places != NOT_FOUND]] = True
    return HashedFile.write(path, np.packbits(is_found))


def _union(bit_files: Sequence[HashedFile], path: Path) -> HashedFile:
    bits = np.fromfile(bit_files[0].path, np.uint8)
    for file in bit_files[1:]:
        bits |= np.fromfile(file.path, np.uint8)
    return HashedFile.write(path, np.unpackbits(bits))


def _measure(
    wanted: NgramSet, in_train: HashedFile, step: int, part: Part, path: Path
) -> _Measured:
    opened, is_in_train = wanted.open(), map_array(in_train.path, "bool")
    counts, found = np.zeros((2, len(part.documents)), np.int64)
    for places, words, ngrams in _samples(step, part):
        is_sampled = ngrams != NO_NGRAM
        counts[places] += words.sum(is_sampled)
        found[places] += words.sum(is_sampled & is_in_train[places_among(opened, ngrams)])
    # A store of format 2 keeps the split that it gave.
    leaves = (found > _MOST_IN_TRAIN * counts) & ~is_of_ids(part.text_hashes())
    drops = HashedFile.write(path, leaves.view(np.uint8))
    return _Measured(drops, int(counts[~leaves].sum()), int(found[~leaves].sum()))
