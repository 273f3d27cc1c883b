"""Sentences that stand in many documents, and what is left of the documents without them."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from bert_data.arrays import Array
from bert_data.filters.chain import Filter, FilterChain
from bert_data.filters.duplicates import find_duplicates
from bert_data.filters.exclude import Exclude
from bert_data.filters.log import Cause, drops_by_cause
from bert_data.filters.matching import Matches, distinct, find_sorted, match_keys
from bert_data.filters.short import Short
from bert_data.io.files import HashedFile
from bert_data.store.text_hashes import hash_texts
from bert_data.store.view import Part

BOILERPLATE = Cause("boilerplate", "holds nothing but boilerplate", "--drop-boilerplate")


class Boilerplate(Filter):
    def apply(self, chain: FilterChain) -> None:
        job, settings, view = chain.job, chain.settings, chain.view
        assert settings.drop_boilerplate
        sentences = sum(np.ptp(it.open().sentence_bounds(it.documents)) for it in view.parts)
        common = match_keys(
            job, "sentences", view, _sentence_keys, int(sentences), settings.drop_boilerplate
        )
        marks = job.run("Marking boilerplate", partial(_mark, common), view.parts)
        chain.drop("Dropping boilerplate", [BOILERPLATE], partial(_drop_if_all_marked, marks))
        marks = job.run("Marking what is left", partial(_unmark_dropped, marks), chain.view.parts)
        if not chain.remove_sentences(BOILERPLATE, partial(_read_marks, marks)):
            return

        # What is left may be short, or equal to other text. It may even join up to an excluded one.
        if settings.exclude:
            Exclude().apply(chain)
        if settings.min_document_tokens:
            Short().apply(chain)
        if settings.drop_duplicates or settings.drop_near_duplicates:
            chain.duplicates += find_duplicates(chain)


def _hash_sentences(part: Part) -> Array:
    text = part.open_text()
    bounds = text.sentence_starts(part.documents)
    return hash_texts(text.ids, bounds[:-1], bounds[1:]) >> np.uint64(1)


def _sentence_keys(part: Part) -> tuple[Array, Array]:
    """The hash of each sentence and its place in the part, once for each document that has it."""
    documents, hashes = part.documents, _hash_sentences(part)
    numbers = np.arange(len(documents), dtype=np.uint64)
    document_of = part.open().for_each_sentence(documents, numbers)
    _, firsts = np.unique(hashes + document_of, return_index=True)
    firsts = firsts[part.is_chosen()[document_of[firsts]]]
    return hashes[firsts], firsts


def _mark(common: Matches, part: Part, path: Path) -> HashedFile:
    """Write for each sentence of a part whether it is one of the common ones."""
    hashes = _hash_sentences(part)
    common_hashes = distinct(hashes[common.within(part.index)["number"]])
    is_boilerplate = np.zeros(len(hashes), np.uint8)
    is_boilerplate[find_sorted(hashes, common_hashes)[0]] = 1
    return HashedFile.write(path, is_boilerplate)


def _read_marks(marks: Sequence[HashedFile], part: Part) -> Array:
    return np.fromfile(marks[part.index].path, bool)


def _drop_if_all_marked(marks: Sequence[HashedFile], part: Part) -> Array:
    bounds = part.open().sentence_bounds(part.documents)
    is_all_marked = np.logical_and.reduceat(_read_marks(marks, part), bounds[:-1] - bounds[0])
    return drops_by_cause(part, is_all_marked)


def _unmark_dropped(marks: Sequence[HashedFile], part: Part, path: Path) -> HashedFile:
    """Leave the dropped documents whole, for the log to count and to show."""
    is_chosen = part.open().for_each_sentence(part.documents, part.is_chosen())
    return HashedFile.write(path, (_read_marks(marks, part) & is_chosen).view(np.uint8))


FILTER = Boilerplate()
