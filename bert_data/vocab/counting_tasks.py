"""Counting the words of a corpus: a task for each chunk, then tasks that merge their tables."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from pathlib import Path
from typing import NamedTuple

import msgspec

from bert_data.config.settings import CorpusSettings, TokenizerSettings
from bert_data.config.weights import count_passes
from bert_data.engine.job import Job
from bert_data.io.files import Count, HashedFile
from bert_data.readers.chunk_text import read_sentences
from bert_data.readers.chunks import Chunk
from bert_data.readers.documents import with_line_ends
from bert_data.readers.notes import ReadingNotes, SelectionCounts
from bert_data.readers.reading import read_source, report_reading
from bert_data.readers.sections import mark_sections
from bert_data.readers.text_files import TextFiles, no_text_error
from bert_data.store.corpus import Corpus
from bert_data.tokenizers.bpe.byte_level import character_classes
from bert_data.tokenizers.spacing import after_spaces, find_spacing
from bert_data.tokenizers.wordpiece.characters import character_table
from bert_data.vocab.counting import (
    MAX_CHARACTERS,
    WordCounts,
    bounded,
    count_byte_level_words,
    count_pre_tokens,
    count_words,
    merge_counts,
)

# It takes a sentence on each line, and an empty line after each document.
WordCounter = Callable[[bytes], WordCounts]


class SourceWeight(msgspec.Struct):
    """How much a source's words count for, and how its text was selected."""

    name: str
    bytes: Count
    passes: float
    selection: SelectionCounts = msgspec.field(default_factory=SelectionCounts)


class CountedWords(NamedTuple):
    table: WordCounts
    weights: list[SourceWeight]
    notes: ReadingNotes


def basic_counter(splitting: TokenizerSettings) -> WordCounter:
    """A counter of the Basic tokenizer's words."""
    character_table(splitting)  # Once here, rather than once in each thread.
    return partial(_count_basic_words, splitting)


def byte_level_counter(splitting: TokenizerSettings) -> WordCounter:
    """A counter of the words of GPT-2's pattern."""
    character_classes()  # Likewise.
    return partial(_count_byte_level_words, splitting.protect)


def pre_token_counter(is_verbatim: bool) -> WordCounter:
    """A counter of pre-tokens, with the spaces that they have when the text is tokenized."""
    return partial(_count_pre_tokens, is_verbatim)


def count_corpus(job: Job, corpus: Corpus, counter: WordCounter, exponent: float) -> CountedWords:
    """Count the words of all sources, each weighted by its share of the mix.

    There are no tokens yet, so a source's size is measured in bytes.
    """
    counted = [_count_to_file(job, text, counter) for text in corpus.texts]
    source_of = [number for number, source in enumerate(corpus.sources) for _ in source.parts]
    sizes = [0] * len(corpus.sources)
    selections = [SelectionCounts() for _ in corpus.sources]
    for each, number in zip(counted, source_of, strict=True):
        sizes[number] += each.text_bytes
        selections[number].add(each.notes.selection)
    all_passes = count_passes(sizes, [source.weight for source in corpus.sources], exponent)
    tables = (
        WordCounts.load(each.file.path).times(all_passes[number])
        for each, number in zip(counted, source_of, strict=True)
    )
    table = reduce(lambda *two: bounded(merge_counts(two)), tables)
    notes = ReadingNotes()
    for each in counted:
        notes.add(each.notes)
    names = (source.name for source in corpus.sources)
    return CountedWords(table, list(map(SourceWeight, names, sizes, all_passes, selections)), notes)


class TableFile(NamedTuple):
    file: HashedFile
    characters: int  # in its distinct words


class _CountedChunk(NamedTuple):
    table: TableFile
    text_bytes: int
    notes: ReadingNotes


class _CountedText(NamedTuple):
    file: HashedFile
    text_bytes: int
    notes: ReadingNotes


def _count_to_file(job: Job, text: TextFiles, counter: WordCounter) -> _CountedText:
    """Count each chunk, and merge the tables into one."""
    with read_source(job, text, between_sections=True) as reading:
        counted = job.run("Counting", partial(_count, text.settings, counter), reading.chunks)
    for chunk in counted:
        reading.add_notes(chunk.notes)
    report_reading(text, reading.notes())
    tables = merge_tables(job, [chunk.table for chunk in counted])
    if not tables or not tables[0].characters:
        raise no_text_error(text)
    [table] = tables
    return _CountedText(table.file, sum(chunk.text_bytes for chunk in counted), reading.notes())


def merge_tables(job: Job, tables: list[TableFile]) -> list[TableFile]:
    """Merge saved tables until at most one is left.

    They merge as a tree, so that the words of early chunks are no likelier to survive pruning.
    """
    level = 0
    while len(tables) > 1:
        level += 1
        tables = job.run(f"Merging counts {level}", _merge, _groups(tables))
    return tables


def _count(
    settings: CorpusSettings, counter: WordCounter, chunk: Chunk, path: Path
) -> _CountedChunk:
    text = read_sentences(chunk, settings)
    return _CountedChunk(save_table(counter(text.text), path), len(text.text), text.notes)


def _count_basic_words(splitting: TokenizerSettings, lines: bytes) -> WordCounts:
    return count_words(mark_sections(with_line_ends(lines, b" ", b" ")), splitting)


def _count_byte_level_words(protect: Sequence[str], lines: bytes) -> WordCounts:
    for token in sorted(protect, key=len, reverse=True):
        lines = lines.replace(token.encode(), b"\n")
    return count_byte_level_words(lines)


def _count_pre_tokens(is_verbatim: bool, lines: bytes) -> WordCounts:
    return count_pre_tokens(lines if is_verbatim else after_spaces(lines, find_spacing(lines)))


def _merge(tables: list[HashedFile], path: Path) -> TableFile:
    return save_table(merge_counts([WordCounts.load(table.path) for table in tables]), path)


def save_table(table: WordCounts, path: Path) -> TableFile:
    table = bounded(table)
    return TableFile(HashedFile(path, table.save(path).xxh3), len(table.words))


def _groups(tables: list[TableFile]) -> Iterator[list[HashedFile]]:
    """Group neighbouring tables: as many as fit in memory together, and at least two."""
    group: list[HashedFile] = []
    characters = 0
    for table in tables:
        characters += table.characters
        if len(group) > 1 and characters > 2 * MAX_CHARACTERS:
            yield group
            group = []
            characters = table.characters
        group.append(table.file)
    yield group
