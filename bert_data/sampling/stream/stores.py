"""Saved stores as one line of tokens, which a stream reads in place.

A token's address is its offset in its store, plus the tokens of the stores before it. Only the
manifests and the files' sizes are checked at first. Offsets and ids are checked as they are read,
and kernels see only copies of them. Each read also checks that no array was modified in place.
"""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from bert_data.arrays import Array
from bert_data.config.weights import Weight
from bert_data.errors import BertDataError, UsageError, reading
from bert_data.io import files
from bert_data.io.file_versions import MappedFileVersion
from bert_data.sampling.stream.kernels import copy_spans
from bert_data.store.gathering import TokenArrays
from bert_data.store.inheritance import inherit_eval_fraction
from bert_data.store.saved import SavedStore
from bert_data.store.saved_inputs import common_tokenizer
from bert_data.store.token_store import StoredText, array_types
from bert_data.tokenizers.word_kernels import PARTIAL_START
from bert_data.tokenizers.words import WordFinder

# A cut moves this far at most to the end of a document, or else of a line.
SNAP_TOKENS = 1024
_LONGEST_WORD = 32


class Spans(NamedTuple):
    """Ranges of addresses. None lies in two stores."""

    starts: Array
    stops: Array

    @property
    def lengths(self) -> Array:
        return self.stops - self.starts

    def joined(self) -> Spans:
        """The same tokens in order, with neighbours as one span."""
        order = np.argsort(self.starts)
        starts, stops = self.starts[order], self.stops[order]
        is_gap = starts[1:] != stops[:-1]
        return Spans(starts[np.append(True, is_gap)], stops[np.append(is_gap, True)])


class SourceText(NamedTuple):
    """One split of one source: a span of each store that has some of it."""

    name: str
    weight: Weight
    documents: int
    spans: Spans

    @property
    def tokens(self) -> int:
        return int(self.spans.lengths.sum())


class Stores:
    def __init__(self, saved: Sequence[SavedStore]) -> None:
        for store in saved:
            _check_sizes(store)
        _check_hold_out_alike(saved)
        self.saved = saved
        self.tokenizer = common_tokenizer(saved, None, {}).for_pretraining()
        self.words = WordFinder(self.tokenizer)
        self.hashes = [record.fingerprint for store in saved for record in store.records()]
        for number, store in enumerate(saved):
            if (first := self.hashes.index(self.hashes[number])) < number:
                raise UsageError(
                    f"{store}: is a copy of {saved[first]}, so a pass would have its text twice",
                    "leave one out; for more of a source, raise its share",
                )
        self._files = [store.local_store() for store in saved]
        self._versions = [
            [MappedFileVersion.from_path(str(file.path)) for file in store.files.values()]
            for store in self._files
        ]
        # One address is left out after each store, so that no span can be joined across two.
        self._firsts = np.array([0, *accumulate(len(text.ids) + 1 for text in self._texts)])

    def __getstate__(self) -> dict[str, Any]:
        """All but the mapped arrays, which a pickle would copy."""
        return {name: value for name, value in vars(self).items() if name != "_texts"}

    def sources(self, split: str) -> list[SourceText]:
        """Each source that has documents in `train`, or in `eval`."""
        found: dict[str, SourceText] = {}
        for number, store in enumerate(self.saved):
            end = 0
            for source in store.results.sources:
                first, end = end, end + source.documents
                middle = end - source.eval_documents
                first, stop = (first, middle) if split == "train" else (middle, end)
                if first != stop:
                    span = self._span_of_documents(number, first, stop)
                    text = SourceText(source.name, source.weight, stop - first, span)
                    found[source.name] = _added(store, found.get(source.name), text)
        return list(found.values())

    def list_source_hashes(self, name: str) -> list[str]:
        """List the hashes of the stores that have the source `name`, which identify its text."""
        return [
            str(store_hash)
            for store, store_hash in zip(self.saved, self.hashes, strict=True)
            if any(source.name == name for source in store.results.sources)
        ]

    def snap(self, addresses: Array) -> Array:
        """Move each cut to the nearest good place: between documents, lines, or else words."""
        snapped = np.empty_like(addresses)
        for number, chosen, tokens in self._by_store(addresses):
            text = self._texts[number]
            lines, documents = self._lines_and_documents(number, tokens)
            first_lines = text.document_offsets[[documents, documents + 1]]
            start, stop = self._offsets_of_lines(number, first_lines)
            line_stop = self._offsets_of_lines(number, lines + 1)
            self._check(number, (start <= tokens) & (tokens < line_stop) & (line_stop <= stop))
            places = [start, stop, line_stop]
            is_near = [np.abs(place - tokens) <= SNAP_TOKENS for place in places]
            snapped[chosen] = self._firsts[number] + np.select(is_near, places, -1)
            far = chosen[~np.any(is_near, axis=0)]
            snapped[far] = self.next_word_starts(addresses[far])
        return snapped

    def next_word_starts(self, addresses: Array) -> Array:
        """The first word start from each address on or, in a very long word, the next character."""
        moved = addresses.copy()
        for number, chosen, tokens in self._by_store(addresses):
            text = self._texts[number]
            ahead = np.minimum(tokens[:, None] + np.arange(_LONGEST_WORD), len(text.ids) - 1)
            partial = self.words.tables.pieces["partial"].take(text.ids[ahead], mode="clip")
            starts_word = text.word_starts[ahead >> 3] >> (ahead & 7) & 1
            moved[chosen] += (2 * starts_word + (partial & PARTIAL_START == 0)).argmax(axis=1)
        return moved

    def cut_at_documents(self, spans: Spans) -> tuple[Spans, Array]:
        """Ascending spans cut between documents, and a number for each piece's document."""
        starts, documents = [], []
        for number, chosen, tokens in self._by_store(spans.starts):
            ends = np.stack([tokens, tokens + spans.lengths[chosen] - 1])
            first, last = self._lines_and_documents(number, ends)[1]
            self._check(number, first <= last)
            each = ranges(first, last + 1)
            offsets = self._offsets_of_lines(number, self._texts[number].document_offsets[each])
            offsets[np.cumsum(last - first + 1) - (last - first + 1)] = tokens
            starts.append(self._firsts[number] + offsets)
            documents.append(self._firsts[number] + each)
        return self._cut(spans, np.concatenate(starts)), np.concatenate(documents)

    def cut_at_lines(self, spans: Spans) -> Spans:
        """Ascending spans, cut between lines."""
        starts = []
        for number, chosen, tokens in self._by_store(spans.starts):
            ends = np.stack([tokens, tokens + spans.lengths[chosen] - 1])
            first, last = self._lines_and_documents(number, ends)[0]
            self._check(number, first <= last)
            offsets = self._offsets_of_lines(number, ranges(first, last + 1))
            offsets[np.cumsum(last - first + 1) - (last - first + 1)] = tokens
            starts.append(self._firsts[number] + offsets)
        return self._cut(spans, np.concatenate(starts))

    def gather(
        self, spans: Spans, with_words: bool, places: Array | None = None, filler: int = 0
    ) -> TokenArrays:
        """Copy spans to memory: end to end, or to ascending places with a filler between them."""
        lengths = spans.lengths
        places = np.cumsum(lengths) - lengths if places is None else places
        size = places[-1] + lengths[-1]
        ids = np.full(size, filler, self._files[0].id_type)
        is_word_start = np.ones(size if with_words else 0, np.uint8)
        for number, chosen, tokens in self._by_store(spans.starts):
            text, some = self._texts[number], lengths[chosen]
            self._check(number, (some >= 0) & (tokens + some <= len(text.ids)))
            copy_spans(text.ids, text.word_starts, tokens, some, places[chosen], ids, is_word_start)
        is_known = ids.min() >= 0 and ids.max() < len(self.tokenizer)
        for number, chosen, _ in () if is_known else self._by_store(spans.starts):
            own = ids[ranges(places[chosen], places[chosen] + lengths[chosen])]
            self._check(number, (own >= 0) & (own < len(self.tokenizer)))
        bits = np.packbits(is_word_start, bitorder="little")
        # As a store's are, so that the same compiled kernels serve.
        ids.flags.writeable = bits.flags.writeable = False
        return TokenArrays(ids, bits if with_words else None)

    def origin(self, address: int) -> tuple[str, str, int]:
        """The source, file and line of the document that has this token."""
        [(number, _, tokens)] = self._by_store(np.array([address]))
        [document] = self._lines_and_documents(number, tokens)[1]
        source, file, line = self._texts[number].origins[document].tolist()
        store = self.saved[number]
        self._check(number, source < len(store.results.sources) and file < len(store.file_names))
        return store.results.sources[source].name, store.file_names[file], line

    @cached_property
    def _texts(self) -> list[StoredText]:
        texts = []
        for store, files_of_store in zip(self.saved, self._files, strict=True):
            try:
                text = files_of_store.open()
            except (ValueError, EOFError) as error:
                raise store.damaged(f"an array does not open ({error})") from error
            kinds = array_types(files_of_store.id_type)
            arrays = {name: getattr(text, name) for name in files_of_store.files}
            if any((it.dtype, it.ndim) != (kinds[name], 1) for name, it in arrays.items()) or (
                len(text.word_starts) != -(-len(text.ids) // 8)
                or len(text.origins) != text.num_documents
                or text.num_documents != sum(source.documents for source in store.results.sources)
            ):
                raise store.damaged("its arrays do not fit each other, or its manifest")
            texts.append(text)
        return texts

    def _by_store(self, addresses: Array) -> Iterator[tuple[int, Array, Array]]:
        """Each store that has some of the addresses: their places, and their offsets in it."""
        numbers = np.searchsorted(self._firsts, addresses, side="right") - 1
        for number in np.flatnonzero(np.bincount(numbers)).tolist():
            chosen = np.flatnonzero(numbers == number)
            self._check_unchanged(number)  # Reading a mapping of a truncated file is a SIGBUS.
            yield number, chosen, addresses[chosen] - self._firsts[number]
            self._check_unchanged(number)

    def _check_unchanged(self, store_index: int) -> None:
        for version in self._versions[store_index]:
            version.check_unchanged()

    def _span_of_documents(self, number: int, first: int, stop: int) -> Spans:
        text = self._texts[number]
        self._check_unchanged(number)
        self._check(number, 0 <= first < stop <= text.num_documents)
        bounds = self._offsets_of_lines(number, text.document_offsets[[first, stop]])
        self._check(number, bounds[0] < bounds[1])
        return Spans(*(self._firsts[number] + bounds)[:, None])

    def _lines_and_documents(self, number: int, tokens: Array) -> tuple[Array, Array]:
        text = self._texts[number]
        lines = np.searchsorted(text.sentence_offsets, tokens, side="right") - 1
        documents = np.searchsorted(text.document_offsets, lines, side="right") - 1
        self._check(number, (lines >= 0) & (documents >= 0) & (documents < text.num_documents))
        return lines, documents

    def _offsets_of_lines(self, number: int, lines: Array) -> Array:
        text = self._texts[number]
        self._check(number, (lines >= 0) & (lines < len(text.sentence_offsets)))
        offsets = text.sentence_offsets[lines]
        self._check(number, (offsets >= 0) & (offsets <= len(text.ids)))
        return offsets

    def _cut(self, spans: Spans, starts: Array) -> Spans:
        """The pieces of some spans that start at these addresses, which must rise within them."""
        within = np.searchsorted(spans.starts, starts, side="right") - 1
        stops = np.minimum(np.append(starts[1:], spans.stops[-1]), spans.stops[within])
        for number, _, _ in self._by_store(starts[(stops <= starts) | (within < 0)]):
            self._check(number, False)
        return Spans(starts, stops)

    def _check(self, number: int, holds: Any) -> None:
        if not np.all(holds):
            raise self.saved[number].damaged("it has an offset or an id that is out of range")


def ranges(starts: Array, stops: Array) -> Array:
    """The numbers of many ranges, end to end."""
    lengths = stops - starts
    return np.arange(lengths.sum()) + np.repeat(stops - np.cumsum(lengths), lengths)


def _check_sizes(store: SavedStore) -> None:
    if files.is_url(store.folder):
        raise BertDataError(
            f"{store}: is at a URL, and a stream reads its stores in place",
            "copy the folder to a local disk, or mount it",
        )
    for file in store.array_records.values():
        path = os.path.join(store.folder, file.name)
        with reading(path):
            if not os.path.exists(path) or os.path.getsize(path) != file.bytes:
                raise store.damaged(f"{file.name} is missing, or has another size")


def _check_hold_out_alike(stores: Sequence[SavedStore]) -> None:
    """Otherwise one could give a copy of a document that another holds out."""
    fraction = inherit_eval_fraction(stores, {})
    for store in (each for each in stores if fraction and not each.eval_fraction):
        raise UsageError(
            f"{store}: holds nothing out, so it may have copies of what the other stores do",
            f"give it to `bert-data encode --eval-fraction {fraction:g}`, and use the new store",
        )


def _added(store: SavedStore, earlier: SourceText | None, text: SourceText) -> SourceText:
    """A source with its part in one more store."""
    if not earlier:
        return text
    if earlier.weight != text.weight:
        raise UsageError(
            f"{store}: gives {text.name} {text.weight}, and another store {earlier.weight}",
            "join them with `bert-data encode --sources`, whose table can set it",
        )
    spans = Spans(*map(np.append, earlier.spans, text.spans))
    return text._replace(documents=earlier.documents + text.documents, spans=spans)
