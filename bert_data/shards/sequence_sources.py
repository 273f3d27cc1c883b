"""The source of each sequence in a split's shards, from their origins files."""

import io
from typing import NamedTuple

import numpy as np

from bert_data.arrays import Array, load_array
from bert_data.errors import reading
from bert_data.io import files
from bert_data.shards.origins import as_sequences, documents_name, spans_name
from bert_data.shards.shard_format import folder_and_name
from bert_data.shards.shard_set import ShardSet


class SequenceSources(NamedTuple):
    """The instance and the source of each sequence, in order. A pair counts as its A."""

    instances: Array
    sources: Array

    def instances_by_source(self) -> dict[int, Array]:
        """Each source that has any sequence, and the instances that hold those."""
        found = np.unique(self.sources).tolist()
        return {source: np.unique(self.instances[self.sources == source]) for source in found}


def read_sequence_sources(shard_set: ShardSet) -> SequenceSources | None:
    """None unless all the origins files are as the manifest says. It reads them whole."""
    assert shard_set.manifest and shard_set.split
    records = {file.name: file for file in shard_set.manifest.results.files}
    folder, _ = folder_and_name(shard_set.shards[0].path)
    names = [spans_name(shard_set.split, number) for number in range(len(shard_set.shards))]
    tables = []
    for name in documents_name(shard_set.split), *names:
        path = files.join(folder, name)
        with reading(path):
            if not (
                name in records and files.exists(path) and files.is_intact(path, records[name])
            ):
                return None
            tables.append(load_array(io.BytesIO(files.read_bytes(path))))
    documents, *spans = tables
    shards = [as_sequences(each)[:: 1 if shard_set.layout.is_packed else 2] for each in spans]
    instances = [
        it["instance"] + first for it, first in zip(shards, shard_set.starts, strict=False)
    ]
    starts = np.concatenate([each["start"] for each in shards])
    within = np.searchsorted(documents["start"], starts, side="right") - 1
    return SequenceSources(np.concatenate(instances), documents["source"][within])
