"""The files of `--exclude`, and the passages in them that prove a document to be a copy.

Each line and each field is an item. A row's fields, and the lines up to a blank one, count joined
as well, as a question and its choices may stand together in a document.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from bert_data.arrays import Array
from bert_data.config.options import flag
from bert_data.config.settings import REDACTION_KINDS, CorpusSettings, RunSettings
from bert_data.display import counted, size
from bert_data.engine.job import Job
from bert_data.errors import BertDataError, Refusal
from bert_data.filters import kernels
from bert_data.filters.instructions import Instructions, split_items
from bert_data.filters.kernels import WORD
from bert_data.filters.matching import distinct
from bert_data.filters.words import NgramSet, TextBatch, Words, batches, new_bloom_filter
from bert_data.readers.documents import with_line_ends
from bert_data.readers.finding.finder import FileFinder
from bert_data.readers.finding.skipped import report_skipped
from bert_data.readers.provenance import Exclusion
from bert_data.readers.source import Source
from bert_data.readers.text_files import TextFiles
from bert_data.store.token_store import TokenStore
from bert_data.store.tokenizing import store_text

MOST_BYTES = 250_000_000  # as their n-grams are sorted in memory
# An item that is shorter than an n-gram matches whole, if it has this many words.
LEAST_WORDS = 6

_HOW_IT_IS_READ = (
    "an excluded file is read as UTF-8, in the format of its suffix, so mend it or convert it"
)

_log = logging.getLogger(__name__)


class _ExcludedSettings(CorpusSettings):
    @staticmethod
    def spell(name: str) -> str:
        return flag("exclude_key" if name == "text_key" else name)

    @property
    def message_redactions(self) -> tuple[str, ...]:
        """All kinds, since the files are read once for sources with different `redact`."""
        return REDACTION_KINDS


def find_excluded_files(
    paths: Sequence[str],
    exclude_key: tuple[str, ...],
    default_key: tuple[str, ...],
    output: str,
    run: RunSettings,
) -> TextFiles:
    """Find and fingerprint the files. Unlike `exclude_key`, `default_key` may apply to none."""
    reading = {"text_key": exclude_key} if exclude_key else {}
    # Verbatim, an item is not cut into sentences.
    defaults = {"text_key": default_key, "verbatim": True}
    source = Source(None, [], reading, defaults, settings_type=_ExcludedSettings)
    finder = FileFinder(output, all_splits=True)  # The test split is the very thing to exclude.
    with _naming_the_option():
        text = source.find_text(paths, finder)
    assert text
    report_skipped(finder.skipped)
    return replace(text, skipped=finder.skipped).fingerprinted(run)


class Passages(NamedTuple):
    """The n-grams that prove a document to be a copy, and the length of the longest, in words."""

    ngrams: NgramSet
    ngram_words: int


@dataclass(frozen=True)
class ExcludedItems:
    files: TextFiles
    ngram_words: int
    redactions: Sequence[tuple[str, ...]]  # each way in which some of the corpus is redacted

    @property
    def exclusion(self) -> Exclusion:
        records = (msgspec.structs.replace(it, is_excluded=True) for it in self.files.records())
        return Exclusion(tuple(records), self.files.settings.text_key, self.ngram_words)

    def list_passages(self, job: Job) -> Passages:
        with _naming_the_option():
            rows = store_text(job, self.files, None, keeps_text=True).store
        if (length := len(rows.array("ids"))) > MOST_BYTES:
            raise Refusal(
                f"--exclude {self.files}: has {size(length)} of text, over the limit of "
                f"{size(MOST_BYTES)}",
                "name only the test sets",
            )
        task = partial(_write_passages, self.ngram_words, self.redactions)
        [found] = job.run("Listing passages", task, [rows])
        if not found.items:
            raise Refusal(f"--exclude {self.files}: holds no words", "check the file")
        if found.short_items:
            _log.warning(
                f"--exclude {self.files}: {found.short_items:,} of its "
                f"{counted(found.items, 'item')} have under {least_words(self.ngram_words)} words, "
                "so by itself each drops only a document with nothing else in it; to find them "
                "within others, add their context, as with another --exclude-key"
            )
        if found.instructions:
            _log.warning(
                f"--exclude {self.files}: {found.instructions:,} of its "
                f"{counted(found.items, 'item')} are taken for instructions, as many items share "
                "all their words, so by itself each drops nothing; if they are test text, make "
                "their field the only --exclude-key"
            )
        return Passages(found.passages, self.ngram_words)


def least_words(ngram_words: int) -> int:
    return min(LEAST_WORDS, ngram_words)


def is_label(words: Words) -> Array:
    """The words of one character, such as may stand before each choice of a question.

    Every letter of an unspaced script is one, so there a label starts a line and has punctuation.
    """
    follows_line_end = np.roll(words.has(kernels.LINE_END), 1)
    # A text's first word must not depend on the text before it in the batch.
    follows_line_end[words.ends[words.ends < len(words.hashes)]] = False
    follows_line_end[:1] = False
    is_set_apart = follows_line_end & words.has(kernels.PUNCTUATION)
    return (words.sizes == 1) & (is_set_apart | ~words.has(kernels.UNSPACED))


class _Passages(NamedTuple):
    passages: NgramSet
    items: int
    short_items: int
    instructions: int  # the items that have no words of their own, and are not short


def _write_passages(
    ngram_words: int, redactions: Sequence[tuple[str, ...]], rows: TokenStore, path: Path
) -> _Passages:
    least = least_words(ngram_words)
    bits = new_bloom_filter(len(rows.array("ids")) // 2)
    passages = [np.zeros(0, np.uint64)]
    segmentations = [attrgetter("words")]
    if any(len(batch.segmentations) > 1 for batch in _read_rows(rows, ())):
        segmentations.append(attrgetter("respaced_words"))
    short_counts, instruction_counts, item_count = [], [], 0
    for kinds, segment in product(redactions, segmentations):
        read_words = partial(_read_words, rows, kinds, segment)
        instructions = Instructions.detect(read_words, ngram_words)
        item_count = short_count = instruction_count = 0
        for words in read_words():
            items, own_words = split_items(words), ~instructions.mark_words(words)
            lengths = items.counts
            item_count += int(np.count_nonzero(lengths))
            short_count += int(np.sum((lengths > 0) & (lengths < least)))
            instruction_count += int(np.sum((items.sum(own_words) == 0) & (lengths >= least)))
            ngrams = []
            for texts, is_own in _readings(words, own_words):
                is_proof = _proves_a_copy(texts, is_own, ngram_words)
                kernels.add_to_bloom_filter(bits, texts.ngrams(least)[is_proof])
                ngrams.append(texts.ngrams(ngram_words)[is_proof])
            passages.append(distinct(np.concatenate(ngrams)))
        short_counts.append(short_count)
        instruction_counts.append(instruction_count)
    ordered = distinct(np.concatenate(passages))
    ordered = ordered[int(kernels.NO_NGRAM in ordered[:1]) :]
    ngram_set = NgramSet.write(path, ordered, bits)
    return _Passages(ngram_set, item_count, min(short_counts), min(instruction_counts))


def _read_rows(rows: TokenStore, redacted: tuple[str, ...]) -> Iterator[TextBatch]:
    """Yield each distinct row, in batches."""
    text = rows.open()
    bounds = text.token_bounds(range(text.num_documents))
    indices = np.sort(np.unique(text.text_hashes, return_index=True)[1])
    starts, stops = bounds[indices], bounds[indices + 1]
    for batch in batches(stops - starts):
        texts = [text.ids[a:b].tobytes() for a, b in zip(starts[batch], stops[batch], strict=True)]
        if redacted:
            from bert_data.readers.redaction import redact  # Its patterns are slow to compile.

            texts = [redact(with_line_ends(it).decode(), redacted).encode() for it in texts]
        yield TextBatch.from_texts(texts)


def _read_words(
    rows: TokenStore, redacted: tuple[str, ...], segment: Callable[[TextBatch], Words]
) -> Iterator[Words]:
    return map(segment, _read_rows(rows, redacted))


def _readings(rows: Words, is_own: Array) -> Iterator[tuple[Words, Array]]:
    """The rows whole, by item, and by item without its instruction; each also without labels."""
    items, keep = split_items(rows), ~is_label(rows)
    for texts in rows, items, items.split_at_changes(is_own):
        yield texts, is_own
        yield texts.only(keep), is_own[keep]


def _proves_a_copy(texts: Words, is_own: Array, ngram_words: int) -> Array:
    """For each n-gram, whether it has enough of its text's own words, and more than digits."""
    stops = texts.find_ngram_stops(ngram_words)

    def in_each_ngram(values: Array) -> Array:
        before = np.append(0, np.cumsum(values, dtype=np.int64))
        return before[stops] - before[:-1]

    own_lengths = texts.lengths * is_own
    needed = texts.for_each_word(texts.sum(own_lengths).clip(1, least_words(ngram_words) * WORD))
    has_letters = texts.has(kernels.ASCII_LETTER | kernels.OTHER_LETTER | kernels.UNSPACED)
    return (in_each_ngram(own_lengths) >= needed) & (in_each_ngram(has_letters) > 0)


@contextmanager
def _naming_the_option() -> Iterator[None]:
    """Say that an error is about --exclude, to whose files no other reading option applies."""
    try:
        yield
    except BertDataError as error:
        fix = error.fix
        if "--" in fix and "--exclude-key" not in fix:
            fix = _HOW_IT_IS_READ
        raise type(error)(f"--exclude {error.cause}", fix) from error
