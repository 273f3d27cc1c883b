"""`ShardSet`: the shards of one split, read as one sequence of instances."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from bert_data.arrays import Array
from bert_data.config.options import flag
from bert_data.engine.threads import map_in_threads
from bert_data.errors import BertDataError
from bert_data.io import files
from bert_data.io.file_versions import FileVersion
from bert_data.io.files import StrPath
from bert_data.io.names import (
    CLEAN_MANIFEST_FILE,
    MANIFEST_FILE,
    TRAIN_STREAM_FILE,
    VOCAB_MANIFEST_FILE,
)
from bert_data.readers.finding.listing import Inputs, as_paths, find_input_files, is_hidden
from bert_data.sampling.batch import LABEL, Batch, concatenate, predicted
from bert_data.sampling.planning import SplitCounts
from bert_data.sampling.recipe import OBJECTIVES
from bert_data.sampling.stream.opening import is_run_file
from bert_data.shards.decoder import Decoder
from bert_data.shards.layout import Layout
from bert_data.shards.manifest import ShardManifest, ShardRecord, find_shard_manifest
from bert_data.shards.shard import Shard, ShardFault
from bert_data.shards.shard_format import (
    folder_and_name,
    format_of,
    layout_of,
    open_shard,
    split_of,
)
from bert_data.store.saved import find_store
from bert_data.store.source_statistics import SourceStatistics
from bert_data.tokenizers.files.loading import open_tokenizer, vocabulary_in
from bert_data.tokenizers.template import SpecialIds
from bert_data.tokenizers.tokenizer import Tokenizer

_NOT_SHARDS = (
    ".txt",
    ".json",
    ".jsonl",
    ".npy",
    ".md",
    ".log",
    ".html",
    ".toml",
    ".ipynb",
    ".py",
    ".sh",
)

_LAYOUT_OPTIONS = ("max_seq_length", "pack", "schema", "max_predictions_per_seq")

# A record's key is its shard's number times this, plus its own number in that shard. Unlike its
# index, that is known without counting the records of the shards before it.
KEYS_PER_SHARD = 1 << 40

_log = logging.getLogger(__name__)


@dataclass
class ShardSet(Decoder):
    """Some shards, with their tokenizer and manifest if they have those."""

    name: str
    shards: Sequence[Shard]
    tokenizer: Tokenizer | None
    manifest: ShardManifest | None = None
    split: str | None = None
    # For each shard's index, the file that changes if the shard does.
    versions: dict[int, FileVersion] = field(default_factory=dict)

    @cached_property
    def settings(self) -> dict[str, Any]:
        return self.manifest.spec.options() if self.manifest else {}

    @cached_property
    def entries(self) -> list[ShardRecord]:
        """The manifest's entry for each shard; none without a manifest."""
        listed = self.manifest.results.shards if self.manifest else []
        return [entry for entry in listed if entry.split == self.split]

    @property
    def split_counts(self) -> SplitCounts | None:
        return self.manifest.results.splits[self.split] if self.manifest and self.split else None

    @property
    def is_eval(self) -> bool:
        """Whether these are eval shards, asked for as a split or by their paths."""
        names = (folder_and_name(shard.path)[1] for shard in self.shards)
        return self.split == "eval" or all(split_of(name) == "eval" for name in names)

    @property
    def sources(self) -> list[SourceStatistics]:
        return self.manifest.results.sources if self.manifest else []

    @cached_property
    def layout(self) -> Layout:
        if self.manifest:
            return layout_of(self.settings, self.manifest.results.keeps_segmentation)
        for shard in self.shards:
            if layout := shard.find_layout():
                return layout
        raise BertDataError(f"{self.name}: holds no records", "check the path")

    @property
    def is_padded(self) -> bool:
        return not format_of(self.shards[0].path).holds_only_ids(self.layout)

    @property
    def trainer_flags(self) -> dict[str, Any]:
        return self.shards[0].trainer_flags(self.layout)

    @cached_property
    def label_names(self) -> tuple[str, str] | None:
        if self.manifest:
            return OBJECTIVES[self.settings["objective"]].label_names
        if not self.layout.has_label or self.layout.is_packed:
            return None
        is_pair = self.second_segments(self._first_block).any(axis=1)
        # ELECTRA's instances all have label 0, and only most are pairs.
        if not is_pair.any() or not (is_pair.all() or self._first_block[LABEL].any()):
            return None
        return OBJECTIVES["sop" if self.layout.schema == "albert" else "nsp"].label_names

    @cached_property
    def special_ids(self) -> SpecialIds:
        if self.tokenizer is not None:
            return self.tokenizer.special_ids
        # With no vocabulary, each is the commonest id in its usual place.
        batch = self._first_block
        ids = batch["input_ids"]
        rows, positions, hidden = predicted(batch)
        last = ids[np.arange(len(ids)), np.count_nonzero(batch["input_mask"], axis=1) - 1]
        replaced = ids[rows, positions][ids[rows, positions] != hidden]
        return SpecialIds(None, None, _mode(ids[:, 0]), _mode(last), _mode(replaced))

    @cached_property
    def starts(self) -> Array:
        """Each shard's first instance, then the total. With no manifest, this reads every file."""
        counts = [entry.instances for entry in self.entries] or self.build_indexes()
        return np.cumsum([0, *counts])

    def eval_split(self) -> ShardSet | None:
        """The eval shards of its output folder, if a manifest lists any."""
        if not self.manifest or "eval" not in self.manifest.results.splits:
            return None
        folder = folder_and_name(self.shards[0].path)[0]
        with self.checking_unchanged([0]):
            found = find_shards(folder or ".", "eval", None)
        return replace(found, name=f"{self.name}, eval", tokenizer=self.tokenizer)

    def build_indexes(self) -> list[int]:
        """Read every file once, so that any instance can be found. Returns their counts."""
        return list(map_in_threads(lambda shard: shard.count(), self.shards))

    def blocks(self, number: int) -> Iterator[Batch]:
        """The batches of one shard, from start to end."""
        found = 0
        with self.checking_unchanged([number]):
            for parsed in self.shards[number].blocks(self.layout):
                self.check_unchanged([number])
                yield parsed.valid_batch()
                found += len(parsed.numbers)
        self.check_count(number, found)

    def check_unchanged(self, shard_indices: Iterable[int]) -> None:
        """Raise if one of these shards has changed since the set was opened."""
        for version in {self.versions[index] for index in shard_indices if index in self.versions}:
            version.check_unchanged()

    @contextmanager
    def checking_unchanged(self, shard_indices: Iterable[int]) -> Iterator[None]:
        """Check these shards after a read, even a failed one: a change may be why it failed."""
        try:
            yield
        except BertDataError:
            self.check_unchanged(shard_indices)
            raise
        self.check_unchanged(shard_indices)

    def check_count(self, number: int, found: int) -> None:
        if self.entries and found != (listed := self.entries[number].instances):
            cause = f"it has {found:,} records, and the manifest says {listed:,}"
            raise ShardFault(self.shards[number].path, None, cause)

    def record_keys(self, indices: Array) -> Array:
        """A unique key for each instance, from its shard and its record number there."""
        numbers = self.starts.searchsorted(indices, side="right") - 1
        return numbers * KEYS_PER_SHARD + indices - self.starts[numbers]

    def take(self, indices: Array) -> Batch:
        """The instances with these indices, in this order. Each file is read forwards."""
        distinct, positions = np.unique(indices, return_inverse=True)
        numbers = np.searchsorted(self.starts, distinct, side="right") - 1
        within = distinct - self.starts[numbers]
        bounds = [*np.flatnonzero(np.diff(numbers, prepend=-1)), len(numbers)]
        with self.checking_unchanged(numbers[bounds[:-1]].tolist()):
            requests = []
            for first, stop in pairwise(bounds):
                shard = self.shards[numbers[first]]
                self.check_count(numbers[first], shard.count())
                requests.append((shard, within[first:stop]))
            by_format = groupby(requests, lambda request: type(request[0]))
            parts = [kind.take_from([*group], self.layout) for kind, group in by_format]
        batch = concatenate(parts) if len(parts) > 1 else parts[0]
        return {name: array[positions] for name, array in batch.items()}

    @cached_property
    def _first_block(self) -> Batch:
        for shard in self.shards:
            for parsed in shard.blocks(self.layout):
                if len(parsed.numbers):
                    return parsed.batch
                parsed.valid_batch()
        raise BertDataError(f"{self.name}: holds no records", "check the path")


def find_shards(
    path: Inputs, split: str | None, vocab: StrPath | None, all_splits: bool = False
) -> ShardSet:
    """Find the shards that a folder, glob or list of files names.

    `split` is `train` by default. With no manifest, `all_splits` includes the eval shards too.
    """
    paths = as_paths(path)
    name = ", ".join(paths[:2]) + (f" and {len(paths) - 2:,} more" if len(paths) > 2 else "")
    manifest = find_manifest(paths)
    if manifest:
        split = split or "train"
        names = [entry.name for entry in manifest.results.shards if entry.split == split]
        found = [files.join(paths[0], each) for each in names]
    elif store := next(filter(None, map(find_store, paths)), None):
        raise BertDataError(
            f"{store}: is a token store, which holds no instances",
            "open it with `open_stream`, or make shards of it with `bert-data create-pretraining`",
        )
    elif paths and os.path.isfile(run := os.path.join(paths[0], TRAIN_STREAM_FILE)):
        raise BertDataError(f"{paths[0]}: is a model's folder", f"for its rows, name {run}")
    elif paths and os.path.isfile(os.path.join(paths[0], CLEAN_MANIFEST_FILE)):
        raise BertDataError(
            f"{paths[0]}: is cleaned text, which holds no instances",
            "give it to `bert-data encode` or `bert-data create-pretraining` first",
        )
    elif paths and _is_only_a_vocabulary(paths[0]):
        raise BertDataError(
            f"{paths[0]}: is a vocabulary, which holds no instances",
            "measure it on some text with `bert-data vocab report`, or make shards with it",
        )
    elif is_run_file(paths):
        raise BertDataError(
            f"{name}: is a run's file, not shards",
            "open it with `open_stream`, or name the output folder",
        )
    else:
        input_files = find_input_files(paths, skip=lambda path: path.endswith(_NOT_SHARDS))
        if pipe := next((file for file in input_files if file.size is None), None):
            raise BertDataError(f"{pipe}: shards cannot be read from a pipe", "save them to a file")
        found = [
            it.path for it in input_files if folder_and_name(it.path)[1].startswith(split or "")
        ]
    if not found:
        raise BertDataError(
            f"{name}: has no {split!r} split", "there is 'train', and with --eval-fraction 'eval'"
        )
    splits = {each: split_of(folder_and_name(each)[1]) for each in found}
    if {"train", "eval"} <= {*splits.values()} and not all_splits:
        _log.info(f"{name}: its eval shards are left out; name that split to read them.")
        found = [each for each in found if splits[each] != "eval"]
    _refuse_unlike_folders(found)
    listed = [file.name for file in manifest.results.files] if manifest else None
    vocab = vocab or vocabulary_in(folder_and_name(found[0])[0], listed)
    tokenizer = open_tokenizer(vocab) if vocab else None
    versions = _read_versions(found, files.join(paths[0], MANIFEST_FILE) if manifest else None)
    shard_set = ShardSet(name, [*map(open_shard, found)], tokenizer, manifest, split, versions)
    for shard, entry in zip(shard_set.shards, shard_set.entries, strict=False):
        shard.sections = entry.sections or None
    return shard_set


def find_manifest(paths: Sequence[str]) -> ShardManifest | None:
    """The manifest, if the paths are one output folder. A glob may match only some shards."""
    return find_shard_manifest(paths[0]) if len(paths) == 1 else None


def _read_versions(shard_paths: Sequence[str], manifest_path: str | None) -> dict[int, FileVersion]:
    """At a URL each look-up is a request, so the manifest's version stands for every shard's."""
    if manifest_path and files.is_url(manifest_path):
        return dict.fromkeys(range(len(shard_paths)), FileVersion.from_path(manifest_path))
    return {
        index: FileVersion.from_path(path)
        for index, path in enumerate(shard_paths)
        if not files.is_url(path)
    }


def _refuse_unlike_folders(shards: Sequence[str]) -> None:
    """The first shard's folder gives the vocabulary and the layout, so they must be everyone's."""
    folders = dict.fromkeys(folder_and_name(path)[0] or "." for path in shards)
    specs = {}
    for folder in folders if len(folders) > 1 else ():
        with suppress(BertDataError):  # Other programs write a manifest.json too.
            if manifest := find_shard_manifest(folder):
                specs[folder] = manifest.spec
    for (one, spec), (other, other_spec) in pairwise(specs.items()):
        ours, theirs = spec.options(), other_spec.options()
        differences = [flag(name) for name in _LAYOUT_OPTIONS if ours[name] != theirs[name]]
        if spec.vocabulary != other_spec.vocabulary:
            differences.insert(0, "vocabulary")
        if differences:
            raise BertDataError(
                f"{other}: differs from {one} in its {differences[0]}, so they are not one dataset",
                "name them one at a time, or make them again with the same",
            )


def _is_only_a_vocabulary(folder: str) -> bool:
    if not os.path.isfile(os.path.join(folder, VOCAB_MANIFEST_FILE)):
        return False
    return all(name.endswith(_NOT_SHARDS) or is_hidden(name) for name in os.listdir(folder))


def _mode(values: Array) -> int | None:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()]) if len(values) else None
