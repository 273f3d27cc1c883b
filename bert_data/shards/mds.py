"""MDS shards, for MosaicML Streaming. They are written and read without that library.

A shard holds the number of samples, their offsets, a JSON description, and then the samples.
Unmasked single segments are stored as ModernBERT's trainer takes them: only `input_ids`, in int64
and without padding. Every other layout has Hugging Face's columns.
"""

import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, NamedTuple, Self

import msgspec
import numpy as np

from bert_data.arrays import Array
from bert_data.display import size
from bert_data.errors import UsageError, reading
from bert_data.io import files
from bert_data.sampling.batch import Batch
from bert_data.shards.hugging_face import (
    column_names,
    from_hugging_face,
    has_too_many_labels,
    layout_of_columns,
    list_columns,
    to_hugging_face,
)
from bert_data.shards.layout import Layout
from bert_data.shards.manifest import ShardManifest, ShardRecord
from bert_data.shards.shard import Parsed, Shard, ShardFault, faults_at
from bert_data.shards.shard_format import ShardContent, ShardFormat

_VERSION = 2
_OFFSET = np.dtype("<u4")
# An array's first byte: one dimension, whose length takes two bytes.
_ARRAY_FORM = 4 * 1 + 1
_TOKENS_AT_ONCE = 1 << 17
_MAX_SAMPLE_BYTES = 1 << 20
_VOCAB_SIZE_MULTIPLE = 64  # as in ModernBERT's own model


class MdsFormat(ShardFormat):
    relative_size = 2.5
    has_split_folders = True

    def write(self, file: files.NewFile, content: ShardContent, layout: Layout) -> None:
        columns = _Columns.of(layout)
        metadata = _Metadata(layout.max_seq_length, layout.max_predictions_per_seq, content.pad_id)
        description = msgspec.json.encode(columns.describe() | {"bert_data": metadata})
        sizes = columns.sample_sizes(content.lengths())
        offsets = np.append(_OFFSET.itemsize * (len(sizes) + 2) + len(description), sizes).cumsum()
        if offsets[-1] > np.iinfo(_OFFSET).max:
            raise UsageError(
                f"{file.path}: would be {size(offsets[-1])}, and an MDS shard holds 4 GB at most",
                "raise --num-shards, or leave it out",
            )
        file.write(np.append(len(sizes), offsets).astype(_OFFSET))
        file.write(description)
        for batch in content:
            file.write(_serialize(to_hugging_face(batch, layout), columns))
        assert file.size == offsets[-1]

    def index(self, shards: Sequence[ShardRecord], layout: Layout) -> bytes:
        entries = [
            _Columns.of(layout).describe()
            | {
                "raw_data": {
                    "basename": os.path.basename(shard.name),
                    "bytes": shard.bytes,
                    "hashes": {"xxh3_64": shard.xxh3},
                },
                "samples": shard.instances,
                "zip_data": None,
            }
            for shard in shards
        ]
        return json.dumps({"shards": entries, "version": _VERSION}, sort_keys=True).encode()

    def open(self, path: str) -> MdsShard:
        return MdsShard(path)

    def how_to_load(self, folder: str, layout: Layout) -> tuple[str, str]:
        place = "remote" if files.is_url(folder) else "local"
        arguments = f"{place}={folder!r}, split='train', batch_size=32"
        return "load with", f"streaming.StreamingDataset({arguments})"

    def describe_trainer(
        self, directory: str, layout: Layout, manifest: ShardManifest
    ) -> tuple[str, str] | None:
        if not self.holds_only_ids(layout):
            return None
        # Its configs set `streaming: false`, under which `data_remote` is ignored.
        is_remote = files.is_url(directory)
        local_directory = "COPY" if is_remote else _quote_for_omegaconf(os.path.abspath(directory))
        assert manifest.spec.vocabulary
        token_count = manifest.spec.vocabulary.size
        has_eval = "eval" in manifest.results.splits
        overrides = [
            f"data_local={local_directory}",
            f"tokenizer_name={local_directory}",
            f"model.model_config.vocab_size={token_count + -token_count % _VOCAB_SIZE_MULTIPLE}",
            f"max_seq_len={layout.max_seq_length}",
            "eval_loader.dataset.split=eval" if has_eval else "eval_loader=null",
        ]
        condition = "in its repository" + (", with a local COPY of the shards" if is_remote else "")
        return (
            "for ModernBERT",
            f"{condition}: composer main.py CONFIG.yaml {shlex.join(overrides)}",
        )

    def holds_only_ids(self, layout: Layout) -> bool:
        return _Columns.of(layout).is_unpadded

    def cautions(self, layout: Layout) -> Iterable[tuple[str, str]]:
        if not _Columns.of(layout).is_unpadded:
            yield (
                "ModernBERT's trainer cannot use these shards, since it masks and packs single "
                "segments by itself",
                "for that one, use --objective mlm --masking none, and no --pack",
            )


FORMAT = MdsFormat()


def _quote_for_omegaconf(path: str) -> str:
    """OmegaConf parses an override's value as YAML, and then expands `${...}` in it."""
    if re.fullmatch(r"[\w./-]+", path):
        return path
    return json.dumps(path.replace("${", r"\${"), ensure_ascii=False)


class MdsShard(Shard):
    def count(self) -> int:
        return len(self._header.offsets) - 1

    def find_layout(self) -> Layout | None:
        description = self._header.description
        names, metadata = description.column_names, description.bert_data
        length, cap = metadata.max_seq_length, metadata.max_predictions_per_seq
        layout = layout_of_columns(names, length, cap, self.path)
        return replace(layout, may_have_pairs=names != ["input_ids"])

    def blocks(self, layout: Layout) -> Iterator[Parsed]:
        offsets = self._header.offsets
        step = max(1, _TOKENS_AT_ONCE // layout.max_seq_length)
        with reading(self.path), files.open_binary(self.path) as file:
            file.read(int(offsets[0]))
            for first in range(0, self.count(), step):
                samples = [*map(file.read, np.diff(offsets[first : first + step + 1]).tolist())]
                yield self._parse(samples, [(self, first + np.arange(len(samples)))], layout)

    def take(self, numbers: Array, layout: Layout) -> Batch:
        return self.take_from([(self, numbers)], layout)

    @classmethod
    def take_from(cls, wanted: Sequence[tuple[Self, Array]], layout: Layout) -> Batch:
        samples = []
        for shard, numbers in wanted:
            offsets = shard._header.offsets
            places = [offsets[number : number + 2].tolist() for number in numbers.tolist()]
            samples += files.read_ranges(shard.path, places)
        return wanted[0][0]._parse(samples, wanted, layout).valid_batch()

    def _parse(
        self, samples: Sequence[bytes], wanted: Sequence[tuple[Shard, Array]], layout: Layout
    ) -> Parsed:
        pad_id = self._header.description.bert_data.pad_id
        values, is_valid = _deserialize(samples, _Columns.of(layout), pad_id)
        is_valid &= ~has_too_many_labels(values, layout)
        rows = np.flatnonzero(~is_valid)
        if len(rows):
            values = {name: array[is_valid] for name, array in values.items()}
        faults = faults_at(wanted, rows, ["it does not have the columns of the others"] * len(rows))
        numbers = np.concatenate([numbers for _, numbers in wanted])
        return Parsed(from_hugging_face(values, layout), numbers[is_valid], faults)

    @cached_property
    def _header(self) -> _Header:
        with reading(self.path), files.open_binary(self.path, seeks=True) as file:
            file_size = files.size(self.path)
            count = int.from_bytes(file.read(_OFFSET.itemsize), "little")
            table_end = _OFFSET.itemsize * (count + 2)
            if table_end > file_size:
                raise ShardFault(self.path, None, "it is cut off, or is no MDS shard")
            offsets = np.frombuffer(file.read(table_end - _OFFSET.itemsize), _OFFSET)
            sizes = np.diff(offsets.astype(np.int64), prepend=table_end)
            if offsets[-1] != file_size or not 0 < sizes.min() <= sizes.max() <= _MAX_SAMPLE_BYTES:
                raise ShardFault(self.path, None, "its offsets do not fit its size")
            try:
                return _Header(offsets, msgspec.json.decode(file.read(sizes[0]), type=_Description))
            except (msgspec.DecodeError, UnicodeError) as error:
                cause = f"it is damaged, or was not written by bert-data ({error})"
                raise ShardFault(self.path, None, cause) from error


class _Metadata(msgspec.Struct):
    """The settings that we add to a shard's description, since the samples do not show them."""

    max_seq_length: int
    max_predictions_per_seq: int
    pad_id: Annotated[int, msgspec.Meta(ge=0, lt=1 << 31)]


class _Description(msgspec.Struct):
    """The part of a shard's JSON description that we read."""

    column_names: list[str]
    bert_data: _Metadata


class _Header(NamedTuple):
    offsets: Array
    description: _Description


class _Columns(NamedTuple):
    """The columns that a layout is stored in, and their byte format."""

    arrays: list[str]
    numbers: list[str]
    length: int
    is_unpadded: bool

    @classmethod
    def of(cls, layout: Layout) -> Self:
        if layout.may_have_pairs or layout.is_packed or layout.max_predictions_per_seq:
            numbers = [*column_names(layout, "instance")]
            return cls(sorted(list_columns(layout)), numbers, layout.max_seq_length, False)
        return cls(["input_ids"], [], layout.max_seq_length, True)

    @property
    def names(self) -> list[str]:
        return sorted(self.arrays + self.numbers)

    @property
    def value_type(self) -> np.dtype:
        return np.dtype("<i8" if self.is_unpadded else "<i4")

    def sample_type(self) -> np.dtype:
        """The dtype of a full-length sample. A shorter sample is a prefix of it."""
        array = [("form", "u1"), ("length", "<u2"), ("values", self.value_type, (self.length,))]
        columns = [(name, array if name in self.arrays else "<i8") for name in self.names]
        return np.dtype([("sizes", "<u4", (len(self.arrays),)), *columns])

    def sample_sizes(self, lengths: Array) -> Array:
        missing = (self.length - lengths.astype(np.int64)) * self.is_unpadded
        return self.sample_type().itemsize - missing * self.value_type.itemsize

    def array_sizes(self, lengths: Array) -> Array:
        return 3 + lengths.astype(np.int64) * self.value_type.itemsize

    def describe(self) -> dict[str, Any]:
        array = f"ndarray:{self.value_type.name}"
        return {
            "column_encodings": [array if name in self.arrays else "int" for name in self.names],
            "column_names": self.names,
            "column_sizes": [None if name in self.arrays else 8 for name in self.names],
            "compression": None,
            "format": "mds",
            "hashes": ["xxh3_64"],
            "size_limit": None,
            "version": _VERSION,
        }


def _serialize(values: Batch, columns: _Columns) -> Any:
    """The bytes of a batch's samples, from its Hugging Face columns."""
    mask = values["attention_mask"]
    lengths = mask.sum(axis=1) if columns.is_unpadded else np.full(len(mask), columns.length)
    samples = np.empty(len(mask), columns.sample_type())
    samples["sizes"] = columns.array_sizes(lengths)[:, None]
    for name in columns.arrays:
        samples[name]["form"] = _ARRAY_FORM
        samples[name]["length"] = lengths
        samples[name]["values"] = values[name]
    for name in columns.numbers:
        samples[name] = values[name]
    data = samples.view(np.uint8).data
    if lengths.min() == columns.length:
        return data
    starts = np.arange(0, len(data), samples.itemsize)
    stops = starts + columns.sample_sizes(lengths)
    return b"".join(map(data.__getitem__, map(slice, starts.tolist(), stops.tolist())))


def _deserialize(data: Sequence[bytes], columns: _Columns, pad_id: int) -> tuple[Batch, Array]:
    """The Hugging Face columns of some samples, and whether each sample is valid."""
    kind = columns.sample_type()
    samples = np.frombuffer(b"".join(it.ljust(kind.itemsize)[: kind.itemsize] for it in data), kind)
    lengths = samples["input_ids"]["length"]
    is_valid = columns.sample_sizes(lengths) == [*map(len, data)]
    is_valid &= lengths <= columns.length if columns.is_unpadded else lengths == columns.length
    is_valid &= (samples["sizes"] == columns.array_sizes(lengths)[:, None]).all(axis=1)
    values = {name: samples[name].astype(np.int64) for name in columns.numbers}
    for name in columns.arrays:
        is_valid &= (samples[name]["form"] == _ARRAY_FORM) & (samples[name]["length"] == lengths)
        values[name] = samples[name]["values"].astype(np.int64)
    if columns.is_unpadded:
        is_token = np.arange(columns.length) < lengths[:, None]
        values["input_ids"][~is_token] = pad_id
        values["attention_mask"] = is_token.astype(np.int64)
        values["token_type_ids"] = np.zeros(is_token.shape, np.int64)
    return values, is_valid
