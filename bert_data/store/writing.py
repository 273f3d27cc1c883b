"""Writing a token store: by one task, or by many that each fill their region of its arrays."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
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
from bert_data.io import files
from bert_data.store.statistics import TextNotes
from bert_data.store.token_store import TEXT_TYPE, TokenStore, array_types, tokens_for_a_task
from bert_data.tokenizers.encoded import START, Block, BlockJoiner, Extent, TextPosition


class StoreBlock(NamedTuple):
    """Consecutive sentences, with all that a store keeps of them."""

    tokens: Block
    is_word_start: Array | None  # for each token; a store of text has none
    origins: Array  # for each of `tokens.first_sentences()`
    text_hashes: Array  # likewise, each of the whole document


class Region(NamedTuple):
    """Where some blocks lie in their store."""

    start: TextPosition
    end: TextPosition
    is_last: bool

    def byte_ranges(self, id_type: str) -> dict[str, range]:
        """Their place in each array. Neighbours share a byte of `word_starts`, or may."""
        start, end, is_last = self
        bytes_of_bits = start.tokens // 8, -(-end.tokens // 8)
        items = {
            "ids": (start.tokens, end.tokens),
            "sentence_offsets": (start.sentences, end.sentences + is_last),
            "document_offsets": (start.documents, end.documents + is_last),
            "word_starts": (0, 0) if id_type == TEXT_TYPE else bytes_of_bits,
            "origins": (start.documents, end.documents),
            "text_hashes": (start.documents, end.documents),
        }
        return {
            name: range(*(bound * kind.itemsize for bound in items[name]))
            for name, kind in array_types(id_type).items()
        }


def write_store(prefix: Path, id_type: str, blocks: Iterable[StoreBlock]) -> TokenStore:
    """Write a store of unknown size: each array to `prefix`, with its name as the suffix."""
    with ExitStack() as stack:
        names = array_types(id_type)
        opened = {name: stack.enter_context(files.create(f"{prefix}.{name}")) for name in names}
        for name, content in array_bytes(id_type, blocks):
            opened[name].write(content)
    return TokenStore.of_files((file.hashed for file in opened.values()), id_type)


def array_bytes(
    id_type: str, blocks: Iterable[StoreBlock], start: TextPosition = START, is_last: bool = True
) -> Iterator[tuple[str, Array]]:
    """What these blocks add to the store's arrays, a little of each at a time, by its name."""
    types = array_types(id_type)

    def as_bytes(**arrays: Array) -> Iterator[tuple[str, Array]]:
        for name, array in arrays.items():
            yield name, np.ascontiguousarray(array, types[name]).view(np.uint8)

    joiner = BlockJoiner(start)
    spare_bits = np.zeros(0 if id_type == TEXT_TYPE else start.tokens % 8, bool)  # under a byte
    for block in blocks:
        piece = joiner.add(block.tokens)
        bits = spare_bits
        if block.is_word_start is not None:
            bits = np.concatenate([spare_bits, block.is_word_start])
        bits, spare_bits = np.split(bits, [len(bits) // 8 * 8])
        # The first document may have started in an earlier block.
        new = slice(len(block.origins) - len(piece.document_offsets), None)
        yield from as_bytes(**vars(piece), word_starts=_packed(bits))
        yield from as_bytes(origins=block.origins[new], text_hashes=block.text_hashes[new])
    yield from as_bytes(word_starts=_packed(spare_bits))
    if is_last:
        yield from as_bytes(**vars(joiner.finish()))


def _packed(bits: Array) -> Array:
    return np.packbits(bits, bitorder="little")


type BlockReader[Item] = Callable[[Item], Iterable[StoreBlock]]


class Stored(NamedTuple):
    store: TokenStore
    notes: TextNotes


class _Finished(NamedTuple):
    slices: list[FileSlice]
    notes: TextNotes


@dataclass(frozen=True)
class _Regions:
    """The last task's item. Its key depends only on the inputs, so the edges can be deleted."""

    inputs: object
    written: Sequence[dict[str, WrittenRegion]] = field(default=(), compare=False)
    notes: TextNotes = field(default_factory=TextNotes, compare=False)


class NewStore:
    """A store in the scratch folder. `inputs` is all that decides its content."""

    def __init__(self, job: Job, id_type: str, inputs: object) -> None:
        self._job = job
        self._id_type = id_type
        self._inputs = inputs
        self._finishing = job.stage("Finishing the store", partial(_finish, id_type))
        self._key = self._finishing.task(_Regions(inputs)).key

    def recall(self) -> Stored | None:
        """The store, if an earlier run finished it and it is intact."""
        finished = self._job.recall(self._finishing, _Regions(self._inputs))
        return self._stored(finished) if finished else None

    def write[Item](
        self,
        name: str,
        read: BlockReader[Item],
        pieces: Sequence[tuple[Item, Extent]],
        notes: TextNotes | None = None,
    ) -> Stored:
        """Write the blocks of each item in turn. The `notes` are kept for `recall`."""
        job = self._job
        regions = list(_group(pieces))
        for array, last in regions[-1][1].byte_ranges(self._id_type).items():
            make_room(job.scratch / f"{self._key}.{array}", last.stop)
        write = partial(_write_region, self._key, self._id_type, read)
        written = job.run(name, write, regions, interim=True)
        last_task = _Regions(self._inputs, written, notes or TextNotes())
        [finished] = job.run_stage(self._finishing, [last_task])
        return self._stored(finished)

    def _stored(self, finished: _Finished) -> Stored:
        paths = (self._job.scratch / f"{self._key}.{it}" for it in array_types(self._id_type))
        arrays = [hashed_file(path, finished.slices) for path in paths]
        return Stored(TokenStore.of_files(arrays, self._id_type), finished.notes)


def _group[Item](pieces: Sequence[tuple[Item, Extent]]) -> Iterator[tuple[list[Item], Region]]:
    """Consecutive items that are worth a task together, and their place."""
    wanted = tokens_for_a_task(sum(extent.tokens for _, extent in pieces))
    items: list[Item] = []
    start = end = START
    for item, extent in pieces:
        if items and end.tokens + extent.tokens - start.tokens > wanted:
            yield items, Region(start, end, is_last=False)
            items = []
            start = end
        items.append(item)
        end = end.after(extent)
    yield items, Region(start, end, is_last=True)


def _write_region[Item](
    key: str,
    id_type: str,
    read: BlockReader[Item],
    task: tuple[list[Item], Region],
    prefix: Path,
) -> dict[str, WrittenRegion]:
    """Write a region to the store's files, and its edges to files of its own."""
    items, region = task
    blocks = (block for item in items for block in read(item))
    with ExitStack() as stack:
        writers = {
            array: stack.enter_context(open_region(prefix.with_name(f"{key}.{array}"), place))
            for array, place in region.byte_ranges(id_type).items()
        }
        for array, content in array_bytes(id_type, blocks, region.start, region.is_last):
            writers[array].write(content)
    return {array: writer.finish(f"{prefix}.{array}-edges") for array, writer in writers.items()}


def _finish(id_type: str, regions: _Regions, prefix: Path) -> _Finished:
    """Write the edges between the regions, which completes the store."""
    slices = []
    for array in array_types(id_type):
        written = [each[array] for each in regions.written]
        slices += join_regions(prefix.with_suffix(f".{array}"), written)
    return _Finished(slices, regions.notes)
