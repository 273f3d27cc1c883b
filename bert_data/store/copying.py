"""Copying a view to a store of its own.

That is needed to save a store, to remove sentences from within documents, and to plan instances,
whose spans are offsets into one array.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from bert_data.arrays import Array
from bert_data.engine.job import Job
from bert_data.io import files
from bert_data.io.files import HashedFile
from bert_data.store.text_hashes import hash_ids, hash_texts, is_of_ids
from bert_data.store.token_store import TEXT_TYPE, StoredText, TokenStore
from bert_data.store.view import Part, StoreView
from bert_data.store.writing import NewStore, StoreBlock
from bert_data.tokenizers.encoded import Block, Extent

_TOKENS_AT_ONCE = 1 << 21

SentenceTest = Callable[[Part], Array]


def copy_view(
    job: Job,
    name: str,
    view: StoreView,
    id_type: str,
    separator: int | None = None,
    is_removed: SentenceTest | None = None,
) -> TokenStore:
    """A store of the view's documents. If one already holds just those, nothing is copied.

    `separator` is added after each document. `is_removed` marks the sentences to leave out.
    """
    if separator is None and not is_removed and (store := view.whole_store()):
        return store
    select = partial(_select, separator, is_removed)
    copy = NewStore(job, id_type, inputs=[select, view])
    extents = job.run("Sizing", partial(_extent_of, select), view.parts)
    pieces = list(zip(view.parts, extents, strict=True))
    stored = copy.recall() or copy.write(name, partial(_blocks_of, select), pieces)
    job.discard_interim_files()
    return stored.store


def remove_sentences(job: Job, view: StoreView, is_removed: SentenceTest) -> StoreView:
    """A view of a copy that lacks some sentences. Each document must keep one.

    The documents keep their numbers, and those that change get the hash of what is left.
    """
    whole = view.unmasked()
    id_type = view.parts[0].segment.store.id_type
    store = copy_view(job, "Removing sentences", whole, id_type, is_removed=is_removed)
    text = copy_view(job, "Removing their text", whole.of_text(), TEXT_TYPE, is_removed=is_removed)
    [hashes] = job.run("Hashing what is left", partial(_rehash, store, text), [view])
    return view.moved_to(*(each.with_array("text_hashes", hashes) for each in (store, text)))


def remove_empty_sentences(job: Job, view: StoreView) -> StoreView:
    """A view without the sentences that have no tokens, or the documents that have only those."""
    if not any(job.run("Finding empty sentences", _has_empty_sentences, view.parts)):
        return view
    if not view.size.tokens:
        return StoreView([])
    id_type = view.parts[0].segment.store.id_type
    store = copy_view(job, "Removing empty sentences", view, id_type, is_removed=_mark_empty)
    return StoreView.of_store(store)


def _mark_empty(part: Part) -> Array:
    return part.open().sentence_lengths(part.documents) == 0


def _has_empty_sentences(part: Part, path: Path) -> bool:
    return bool(_mark_empty(part).any())


def _rehash(store: TokenStore, text: TokenStore, before: StoreView, path: Path) -> HashedFile:
    ids, text_left = store.open(), text.open()
    with files.create(path) as file:
        for part in before.parts:
            documents = range(part.first, part.first + len(part.documents))
            sentences = np.diff(part.open().sentence_bounds(part.documents))
            is_changed = np.diff(ids.sentence_bounds(documents)) < sentences
            hashes, bounds = part.text_hashes().copy(), text_left.token_bounds(documents)
            by_ids = is_of_ids(hashes)
            again = np.flatnonzero(is_changed & ~by_ids)
            hashes[again] = hash_texts(text_left.ids, bounds[again], bounds[again + 1])
            if by_ids.any():
                hashes[by_ids] = hash_ids(ids.ids, ids.token_bounds(documents))[by_ids]
            file.write(hashes.view(np.uint8))
    return file.hashed


class Selection(NamedTuple):
    """Some sentences of a range of documents. A document with none is left out."""

    text: StoredText
    documents: range
    is_kept: Array  # for each sentence
    separator: int | None = None  # to end each document with

    @classmethod
    def of_documents(cls, text: StoredText, documents: range, keep: Array | bool = True) -> Self:
        is_kept = text.for_each_sentence(documents, np.broadcast_to(keep, len(documents)))
        return cls(text, documents, is_kept)

    def extent(self) -> Extent:
        lengths = self.text.sentence_lengths(self.documents)[self.is_kept]
        documents = int(self._ends_document().sum())
        separators = 0 if self.separator is None else documents
        return Extent(int(lengths.sum()) + separators, len(lengths), documents)

    def blocks(self) -> Iterator[StoreBlock]:
        text = self.text
        bounds = text.sentence_bounds(self.documents)
        is_last = self._ends_document()
        offsets = text.sentence_starts(self.documents)
        firsts = np.searchsorted(offsets, np.arange(offsets[0], offsets[-1], _TOKENS_AT_ONCE))
        for first, end in pairwise(sorted({0, *firsts, len(self.is_kept)})):
            chosen = self.is_kept[first:end]
            if chosen.any():
                ends_document = is_last[first:end][chosen]
                sentences = bounds[0] + first + np.flatnonzero(chosen)
                numbers = self._documents_of(sentences[np.append(True, ends_document[:-1])])
                some_offsets = offsets[first : end + 1]
                yield _block(text, some_offsets, chosen, ends_document, self.separator, numbers)

    def _ends_document(self) -> Array:
        """For each sentence, whether it is the last of its document that is kept."""
        bounds = self.text.sentence_bounds(self.documents)
        kept_before = np.append(0, np.cumsum(self.is_kept))
        is_after_last = np.zeros(len(kept_before), bool)
        # The place after each document's last kept sentence is the first with that many before it.
        is_after_last[np.searchsorted(kept_before, kept_before[bounds[1:] - bounds[0]])] = True
        return is_after_last[1:]

    def _documents_of(self, sentences: Array) -> Array:
        bounds = self.text.sentence_bounds(self.documents)
        return self.documents.start + np.searchsorted(bounds, sentences, side="right") - 1


def _select(separator: int | None, is_removed: SentenceTest | None, part: Part) -> Selection:
    text = part.open()
    is_kept = text.for_each_sentence(part.documents, part.is_chosen())
    if is_removed:
        is_kept &= ~is_removed(part)
    return Selection(text, part.documents, is_kept, separator)


def _extent_of(select: Callable[[Part], Selection], part: Part, path: Path) -> Extent:
    return select(part).extent()


def _blocks_of(select: Callable[[Part], Selection], part: Part) -> Iterator[StoreBlock]:
    for block in select(part).blocks():
        yield block._replace(origins=part.segment.renumber(block.origins))


def _block(
    text: StoredText,
    offsets: Array,
    is_kept: Array,
    ends_document: Array,
    separator: int | None,
    documents: Array,
) -> StoreBlock:
    lengths = np.diff(offsets)
    is_token_kept = slice(None) if is_kept.all() else np.repeat(is_kept, lengths)
    ids, is_word_start = text.ids[offsets[0] : offsets[-1]][is_token_kept], None
    if len(text.word_starts):
        is_word_start = text.unpack_word_starts(offsets[0], offsets[-1])[is_token_kept]
    ends = np.cumsum(lengths[is_kept])
    if separator is not None:
        assert is_word_start is not None
        ids = np.insert(ids, ends[ends_document], separator)
        is_word_start = np.insert(is_word_start, ends[ends_document], 1)
        ends += np.cumsum(ends_document)
    tokens = Block(ids, ends, breaks=np.flatnonzero(ends_document) + 1)
    return StoreBlock(tokens, is_word_start, text.origins[documents], text.text_hashes[documents])
