"""Counting a corpus's words but for a sample of its documents, to judge a vocabulary on."""

from collections import Counter
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import xxhash

from bert_data.config.settings import CorpusSettings
from bert_data.engine.job import Job
from bert_data.io import files
from bert_data.io.files import HashedFile
from bert_data.readers.chunk_text import read_sentences
from bert_data.readers.chunks import Chunk
from bert_data.readers.notes import ReadingNotes
from bert_data.readers.reading import read_source, report_reading
from bert_data.readers.sections import mark_sections
from bert_data.readers.text_files import TextFiles, no_text_error
from bert_data.vocab.counting import WordCounts, bounded, merge_counts
from bert_data.vocab.counting_tasks import TableFile, WordCounter, merge_tables, save_table

# At most this much is held out. More would cost training text, and hardly change the figures.
MAX_SHARE = 0.1
MAX_BYTES = 1 << 20


class SplitCorpus(NamedTuple):
    table: WordCounts  # of the documents to train on
    held_out: list[bytes]  # each a sentence on a line, and then an empty line
    notes: ReadingNotes


class _SplitChunk(NamedTuple):
    table: TableFile
    candidates: HashedFile  # the documents that were not counted
    text_bytes: int
    notes: ReadingNotes


def count_and_hold_out(job: Job, text: TextFiles, counter: WordCounter) -> SplitCorpus:
    """Hold out the documents with the lowest hashes, and count the words of the others.

    How many fit is known only at the end. So tasks set aside about twice as many as could, and
    those that are left over are counted last. Very long documents are taken in sections.
    """
    with read_source(job, text, between_sections=True) as reading:
        size = sum(part.size for chunk in reading.chunks for part in chunk)
        task = partial(_split, text.settings, counter, 2 * MAX_BYTES / max(size, 1))
        chunks = job.run("Counting", task, reading.chunks)
    for chunk in chunks:
        reading.add_notes(chunk.notes)
    report_reading(text, reading.notes())

    candidates = [it for chunk in chunks for it in _documents(chunk.candidates.path.read_bytes())]
    room = min(MAX_BYTES, MAX_SHARE * sum(chunk.text_bytes for chunk in chunks))
    held_out = _choose(candidates, room)
    left_over = counter(b"".join(it for it in candidates if it not in held_out))
    counted = merge_tables(job, [chunk.table for chunk in chunks])
    tables = [WordCounts.load(it.file.path) for it in counted]
    table = bounded(merge_counts([*tables, left_over]))
    if not len(table):
        raise no_text_error(text)
    return SplitCorpus(table, sorted(held_out, key=_rank), reading.notes())


def _split(
    settings: CorpusSettings, counter: WordCounter, share: float, chunk: Chunk, path: Path
) -> _SplitChunk:
    text = read_sentences(chunk, settings)
    candidates: list[bytes] = []
    others: list[bytes] = []
    for document in _documents(mark_sections(text.text)):
        (candidates if _rank(document) < share else others).append(document)
    candidates_path = path.with_name(f"{path.name}.candidates")
    with files.create(candidates_path) as file:
        file.write(b"".join(candidates))
    table = save_table(counter(b"".join(others)), path)
    saved = HashedFile(candidates_path, file.record.xxh3)
    return _SplitChunk(table, saved, len(text.text), text.notes)


def _choose(documents: Iterable[bytes], room: float) -> set[bytes]:
    """The documents that fit in so many bytes, lowest hash first. Copies go or stay together."""
    copies = Counter(documents)
    chosen = set()
    for document in sorted(copies, key=_rank):
        if (size := copies[document] * len(document)) <= room:
            chosen.add(document)
            room -= size
    return chosen


def _documents(text: bytes) -> list[bytes]:
    stripped = (document.strip(b"\n") for document in text.split(b"\n\n"))
    return [document + b"\n\n" for document in stripped if document]


def _rank(document: bytes) -> float:
    """A document's hash, as a number from 0 to 1."""
    return xxhash.xxh3_64_intdigest(document) / 2**64
