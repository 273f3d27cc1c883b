"""From text to stores: a task tokenizes each chunk, and others put the blocks in place."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from bert_data.config.settings import CorpusSettings
from bert_data.engine.job import Job
from bert_data.io import files
from bert_data.io.files import HashedFile
from bert_data.readers.chunk_text import DroppedExample, PlacedChunk, read_sentences
from bert_data.readers.chunks import Chunk
from bert_data.readers.notes import ReadingNotes
from bert_data.readers.reading import read_source, report_reading
from bert_data.readers.text_files import TextFiles
from bert_data.readers.tidying import find_unusual_lines
from bert_data.store.blocks import TextLines, WaitingBlock, find_untidy_lines, tokenize_block
from bert_data.store.source_statistics import EXAMPLES_OF_A_CAUSE, Excerpt
from bert_data.store.statistics import TextNotes
from bert_data.store.text_hashes import ChunkEdges, hashes_at_edges
from bert_data.store.token_store import TEXT_TYPE, TokenStore, id_type_for
from bert_data.store.writing import NewStore, StoreBlock, Stored
from bert_data.tokenizers.encoded import Extent
from bert_data.tokenizers.tokenizer import Tokenizer

_BYTES_WORTH_COMPILING_FOR = 128 << 10


class OtherLanguages(NamedTuple):
    """The documents that --keep-language kept out of a store."""

    origins: HashedFile
    examples: list[Excerpt]


class OpenInput(NamedTuple):
    """The documents of some text files, or of a saved store."""

    store: TokenStore
    text: TokenStore | None
    notes: TextNotes
    other_languages: OtherLanguages | None = None


class _ReadChunk(NamedTuple):
    """A task's result. Its unknown words stay in a file, as all results are in memory at once."""

    blocks: list[tuple[HashedFile, Extent]]  # one for each store
    edges: ChunkEdges
    range_bounds: list[int]
    notes: ReadingNotes
    dropped_lines: HashedFile | None
    dropped_examples: list[DroppedExample]


@dataclass(frozen=True)
class _Chunks:
    """All chunks of some text. Its key depends only on the text, so their files can be deleted."""

    text: TextFiles
    read: Sequence[tuple[PlacedChunk, _ReadChunk]] = field(default=(), compare=False)


def store_text(
    job: Job, text: TextFiles, tokenizer: Tokenizer | None, keeps_text: bool
) -> OpenInput:
    """Read text into a store of tokens, a store of the text itself, or both.

    With no tokenizer, the store of text stands for both. With both, the store of tokens has an
    empty sentence for each line that has no tokens, so that filters read the same text for every
    tokenizer. `remove_empty_sentences` must remove those afterwards.
    """
    id_types = [id_type_for(tokenizer)] if tokenizer else []
    id_types += [TEXT_TYPE] if keeps_text or not tokenizer else []
    new_stores = [
        NewStore(job, id_type, inputs=[text, tokenizer, keeps_text]) for id_type in id_types
    ]
    listing = job.stage("Listing other languages", _list_other_languages)
    stored = [each.recall() for each in new_stores]
    others = job.recall(listing, _Chunks(text))

    if not all(stored) or (text.settings.keep_language and not others):
        chunks, notes = _read_chunks(job, text, tokenizer, keeps_text)
        if text.settings.keep_language:
            [others] = job.run_stage(listing, [chunks], here=True)
        for number, new_store in enumerate(new_stores):
            stored[number] = stored[number] or _write(new_store, number, chunks, notes)
        job.discard_interim_files()

    first, last = stored[0], stored[-1]
    assert first and last
    report_reading(text, first.notes.reading)
    return OpenInput(first.store, last.store if keeps_text else None, first.notes, others)


def _read_chunks(
    job: Job, text: TextFiles, tokenizer: Tokenizer | None, keeps_text: bool
) -> tuple[_Chunks, TextNotes]:
    with read_source(job, text) as reading:
        task = partial(_read_chunk, tokenizer, keeps_text, text.settings)
        label = "Tokenizing" if tokenizer else "Reading the text"
        results = job.run(label, task, reading.chunks, interim=True)

    placed = []
    notes = TextNotes()
    lines_before = 0
    for chunk, result in zip(reading.chunks, results, strict=True):
        placed.append(PlacedChunk(chunk, result.range_bounds, lines_before))
        notes.add(WaitingBlock.load_notes(result.blocks[0][0].path))
        reading.add_notes(result.notes)
        lines_before = placed[-1].lines_after
    chunks = _Chunks(text, list(zip(placed, results, strict=True)))
    return chunks, msgspec.structs.replace(notes, reading=reading.notes())


def _read_chunk(
    tokenizer: Tokenizer | None,
    keeps_text: bool,
    settings: CorpusSettings,
    chunk: Chunk,
    path: Path,
) -> _ReadChunk:
    is_large = sum(part.size for part in chunk) > _BYTES_WORTH_COMPILING_FOR
    read = read_sentences(chunk, settings, find_untidy_lines if is_large else find_unusual_lines)
    lines, blocks = TextLines(read.text), []
    if tokenizer:
        blocks.append(tokenize_block(tokenizer, read.text, settings.verbatim, chunk[0].preceding))
    if keeps_text or not tokenizer:
        text_block = lines.to_block()
        blocks = [*(block.align_with(text_block) for block in blocks), text_block]
    hashes, edges = lines.hash(blocks[0].blank_lines, settings.composes)
    read.notes.selection.bytes_left += len(read.text) - len(blocks[0].blank_lines)

    saved = []
    for number, block in enumerate(blocks):
        waiting = WaitingBlock.of(block, read.chunk_lines, hashes)
        file = waiting.save(path.with_suffix(f".{number}"), block.notes)
        saved.append((file, block.tokens.extent()))
    dropped = None
    if len(read.dropped_lines):
        dropped = HashedFile.write(f"{path}.dropped", read.dropped_lines)
    return _ReadChunk(saved, edges, read.range_bounds, read.notes, dropped, read.dropped_examples)


def _write(new_store: NewStore, number: int, chunks: _Chunks, notes: TextNotes) -> Stored:
    """Fill a store with each chunk's block of this number."""
    outer_hashes = hashes_at_edges([result.edges for _, result in chunks.read])
    pieces = []
    for (chunk, result), hashes in zip(chunks.read, outer_hashes, strict=True):
        file, extent = result.blocks[number]
        pieces.append(((file, chunk, hashes), extent))
    return new_store.write("Storing the text" if number else "Storing", _load_block, pieces, notes)


def _load_block(piece: tuple[HashedFile, PlacedChunk, tuple[int, int]]) -> list[StoreBlock]:
    file, chunk, outer_hashes = piece
    block = WaitingBlock.load(file.path)
    return [block.placed(chunk.origins(block.first_lines), outer_hashes)]


def _list_other_languages(chunks: _Chunks, path: Path) -> OtherLanguages:
    examples: list[Excerpt] = []
    with files.create(path) as origins:
        for chunk, result in chunks.read:
            if result.dropped_lines:
                lines = np.fromfile(result.dropped_lines.path, np.int64)
                origins.write(chunk.origins(lines).view(np.uint8))
            for example in result.dropped_examples[: EXAMPLES_OF_A_CAUSE - len(examples)]:
                [(_, file, line)] = chunk.origins(np.array([example.line])).tolist()
                examples.append(Excerpt(chunks.text.file_names[file], line, example.text))
    return OtherLanguages(origins.hashed, examples)
