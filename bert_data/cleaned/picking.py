"""From the views of the splits to each source's rows: the stages of the second pass."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

import numpy as np

from bert_data.arrays import map_array
from bert_data.cleaned import rows
from bert_data.cleaned.formats import Piece
from bert_data.cleaned.rows import EVAL, LOST_SENTENCES, TRAIN, RowPicker, StoredSentences
from bert_data.engine.job import Job
from bert_data.io import files
from bert_data.io.files import HashedFile
from bert_data.readers.documents import ORIGIN
from bert_data.readers.reading import helpers_for
from bert_data.readers.rereading import cut_into_parts
from bert_data.readers.text_files import TextFiles
from bert_data.store.corpus import Corpus
from bert_data.store.view import Part, StoreView


@dataclass
class SourceRows:
    """The rows of one source that stay."""

    pieces: list[Piece] = field(default_factory=list)
    sentence_ends: dict[str, list[int]] = field(default_factory=dict)

    def documents(self, split: str) -> int:
        return sum(piece.rows for piece in self.pieces if piece.split == split)


def pick_rows(
    job: Job, corpus: Corpus, as_read: StoreView, splits: Mapping[str, StoreView], format: str
) -> list[SourceRows]:
    """Read the corpus again, for the rows of the documents that the splits have."""
    found = [SourceRows() for _ in corpus.sources]
    for text, parts in _parts_of_each_text(corpus, as_read):
        in_splits = [[view.parts[it.index] for view in splits.values()] for it in parts]
        [fates] = job.run(
            "Listing what stays", _write_fates, [list(zip(parts, in_splits, strict=True))]
        )
        origins = parts[0].segment.store.files["origins"]
        # After --max-documents, the later files were never opened.
        last_file = int(map_array(origins.path, ORIGIN)[-1]["file"])
        text = replace(text, files=text.files[: last_file + 1])
        with helpers_for(job, text, text.files, rows.__name__):
            groups, settings = cut_into_parts(job, text)
            sentences = _sentences_from(parts[0]), _sentences_from(in_splits[0][0])
            picker = RowPicker(settings, format, origins, fates, *sentences)
            stays_here = any(file.is_only_here for file in text.files)
            results = job.run("Picking rows", picker, groups, here=stays_here)
        job.discard_interim_files()
        source = found[parts[0].source]
        for result in results:
            source.pieces += result.pieces
            source.sentence_ends |= result.sentence_ends
    return found


def _parts_of_each_text(corpus: Corpus, view: StoreView) -> Iterator[tuple[TextFiles, list[Part]]]:
    by_first_file, first_file = {}, 0
    for text in corpus.texts:
        by_first_file[first_file] = text
        first_file += len(text.files)
    for first_file, parts in groupby(view.parts, lambda part: part.segment.first_file):
        yield by_first_file[first_file], list(parts)


def _sentences_from(part: Part) -> StoredSentences:
    arrays = part.segment.store.files
    offsets = arrays["sentence_offsets"], arrays["document_offsets"]
    return StoredSentences(arrays["ids"], *offsets, part.documents.start)


def _write_fates(parts: Sequence[tuple[Part, Sequence[Part]]], path: Path) -> HashedFile:
    """Write a byte for each document, from each part as it was read and as the splits have it."""
    with files.create(path) as file:
        for as_read, in_splits in parts:
            fates = np.zeros(len(as_read.documents), np.uint8)
            for fate, part in zip((TRAIN, EVAL), in_splits, strict=False):
                fates[part.is_chosen()] = fate
            fates[(fates > 0) & (in_splits[0].lengths() < as_read.lengths())] |= LOST_SENTENCES
            file.write(fates)
    return file.hashed
