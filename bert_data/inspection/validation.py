"""`validate`: checks every byte and every instance, and the folder against its manifest."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from bert_data.arrays import Array
from bert_data.cancellation import stop_if_abandoned
from bert_data.config.settings import SHARD_FORMATS
from bert_data.engine.tasks import Progress, no_progress
from bert_data.engine.threads import map_in_threads
from bert_data.errors import BertDataError, reading
from bert_data.io import files
from bert_data.io.files import StrPath
from bert_data.readers.finding.listing import Inputs, as_paths
from bert_data.sampling.batch import (
    POSITION_IDS,
    POSITIONS,
    SEQUENCE_IDS,
    TRUE_IDS,
    WEIGHTS,
    Batch,
    predicted,
    true_ids,
)
from bert_data.sampling.recipe import OBJECTIVES
from bert_data.sampling.stream.rows import Stream
from bert_data.shards.manifest import ShardManifest
from bert_data.shards.shard import ShardFault
from bert_data.shards.shard_set import ShardSet, find_manifest, find_shards
from bert_data.store.saved import SavedStore, find_store
from bert_data.store.statistics import CorpusStatistics
from bert_data.tokenizers.files.tokenizer_file import MAX_TOKENS

_MAX_FAULTS_LISTED_PER_SHARD = 5

_LOOKS_LIKE_A_SHARD = re.compile(rf"(train|eval)-.*|[^.].*\.({'|'.join(SHARD_FORMATS)}).*")
_NUMBERED = re.compile(r"(.*-)(\d{5})(-of-(\d{5}).*)")

# Pairs of a rule's message, and a boolean array that is true where a batch breaks the rule.
_Violations = Iterator[tuple[str, Array]]


@dataclass
class ValidationReport:
    """What was checked, the number of faults, and the messages of the first few in each shard."""

    stores: list[CorpusStatistics] = field(default_factory=list)
    shards: int = 0
    records: int = 0
    fault_count: int = 0
    faults: list[str] = field(default_factory=list)

    def add_fault(self, fault: ShardFault) -> None:
        self.fault_count += 1
        self.faults.append(fault.cause)

    def add(self, other: ValidationReport) -> None:
        self.stores += other.stores
        self.shards += other.shards
        self.records += other.records
        self.fault_count += other.fault_count
        self.faults += other.faults


def validate(
    path: Inputs, split: str | None, vocab: StrPath | None, progress: Progress | None = None
) -> ValidationReport:
    """Check token stores, or else shards: those of every split, unless one is named."""
    paths = as_paths(path)
    progress = progress or no_progress
    report = ValidationReport()
    if len(paths) > 1 and all(find_manifest([path]) for path in paths):
        for folder in paths:
            report.add(validate(folder, split, vocab, progress))
        return report
    manifest = find_manifest(paths)
    stores = {path: store for path in paths if (store := find_store(path))}
    for store in stores.values():
        report.stores.append(store.results.statistics)
        for cause in _store_faults(store):
            report.add_fault(ShardFault(store.folder, None, cause))
    paths = paths if manifest else [path for path in paths if path not in stores]
    if stores and not paths:
        return report
    splits: list[str | None] = list(manifest.results.splits) if manifest and not split else [split]
    shard_sets = [find_shards(paths, each, vocab, all_splits=True) for each in splits]
    for fault in (
        _manifest_faults(paths[0], manifest) if manifest else _numbering_faults(shard_sets[0])
    ):
        report.add_fault(fault)
    for shard_set in shard_sets:
        _put_a_valid_shard_first(shard_set)
    shards = [
        (shard_set, number) for shard_set in shard_sets for number in range(len(shard_set.shards))
    ]
    progress("Validating", 0, len(shards))
    for found in map_in_threads(lambda each: _check_shard(*each), shards):
        report.add(found)
        progress("Validating", report.shards, len(shards))
    return report


def validate_stream(stream: Stream) -> ValidationReport:
    """Check a stream's stores and, if they are valid, that each phase can make its first row."""
    report = validate([store.folder for store in stream.stores.saved], None, None)
    if not report.fault_count:
        for phase in stream.phases:
            phase.take(np.array([phase.rows.start]))
    return report


def find_violations(batch: Batch, shard_set: ShardSet) -> dict[int, str]:
    """For each invalid row of a batch, the message of the first rule that it breaks."""
    found: dict[int, str] = {}
    for cause, is_broken in _violations(batch, shard_set):
        for row in np.flatnonzero(is_broken.any(axis=1) if is_broken.ndim > 1 else is_broken):
            found.setdefault(int(row), cause)
    return dict(sorted(found.items()))


def _store_faults(store: SavedStore) -> Iterator[str]:
    """Check each file against the manifest and then, in a local folder, the arrays themselves."""
    fixed = [file for file in store.results.files if not store.results.may_be_edited(file)]
    faults = list(filter(None, map_in_threads(store.fault_in, fixed)))
    yield from faults
    if not faults and not files.is_url(store.folder):
        fault = store.fault_in_arrays(store.local_store(), len(store.tokenizer()))
        if fault:
            yield fault


def _put_a_valid_shard_first(shard_set: ShardSet) -> None:
    """With no manifest, the first shard gives the layout, so move a readable one to the front."""
    for number, shard in enumerate([] if shard_set.manifest else shard_set.shards):
        with suppress(BertDataError):
            if shard.find_layout():
                shard_set.shards = [
                    shard,
                    *shard_set.shards[:number],
                    *shard_set.shards[number + 1 :],
                ]
                return


def _check_shard(shard_set: ShardSet, number: int) -> ValidationReport:
    shard = shard_set.shards[number]
    report = ValidationReport(shards=1)
    if not files.exists(shard.path):
        report.add_fault(ShardFault(shard.path, None, "it is missing"))
        return report
    try:
        for parsed in shard.blocks(shard_set.layout):
            stop_if_abandoned()
            broken = find_violations(parsed.batch, shard_set).items()
            faults = [ShardFault(shard.path, int(parsed.numbers[row]), why) for row, why in broken]
            for fault in sorted(faults + parsed.faults, key=lambda fault: fault.record or 0):
                report.add_fault(fault)
            del report.faults[_MAX_FAULTS_LISTED_PER_SHARD:]
            report.records += len(parsed.numbers) + len(parsed.faults)
        shard_set.check_count(number, report.records)
        if not report.records and not shard_set.manifest:
            raise ShardFault(shard.path, None, "it is empty")
    except ShardFault as fault:
        report.add_fault(fault)
    if shard_set.entries and not report.fault_count:
        _check_hash(shard.path, shard_set.entries[number], report)
    return report


def _check_hash(path: str, record: files.FileRecord, report: ValidationReport) -> None:
    if not files.is_intact(path, record):
        cause = "its hash is not the manifest's, so it may be from another run"
        report.add_fault(ShardFault(path, None, cause))


def _manifest_faults(folder: str, manifest: ShardManifest) -> Iterator[ShardFault]:
    """Shards that the manifest does not list, and listed files that are missing or changed."""
    listed = {entry.name for entry in manifest.results.shards}
    for name in files.names_in(folder):
        if name not in listed and _LOOKS_LIKE_A_SHARD.fullmatch(name):
            cause = "it is not in the manifest, yet a trainer's glob would read it"
            yield ShardFault(files.join(folder, name), None, cause)
    for record in manifest.results.files:
        # People edit the two configs, and no id depends on them.
        is_config = record.name.endswith("_config.json")
        path = files.join(folder, record.name)
        with reading(path):
            if not is_config and not files.is_intact(path, record):
                yield ShardFault(path, None, "it is missing, or not what the shards were made with")


def _numbering_faults(shard_set: ShardSet) -> Iterator[ShardFault]:
    """Missing or mismatched shards, judged by names such as x-00002-of-00005."""
    paths = {shard.path for shard in shard_set.shards} if files.is_folder(shard_set.name) else set()
    series = {(m[1], m[3], int(m[4])) for path in paths if (m := _NUMBERED.fullmatch(path))}
    for start, end, count in sorted(series):
        expected = [f"{start}{number:05d}{end}" for number in range(count + 1)]
        for path in expected[1:] if expected[-1] in paths else expected[:-1]:
            if path not in paths:
                yield ShardFault(path, None, "it is missing")
    starts = [start for start, _, _ in series]
    for start in sorted({start for start in starts if starts.count(start) > 1}):
        cause = f"the files {os.path.basename(start)}* are from runs with different shard counts"
        yield ShardFault(shard_set.name, None, cause)


def _violations(batch: Batch, shard_set: ShardSet) -> _Violations:
    is_token = batch["input_mask"] == 1
    yield "input_mask is not ones, then zeros", _is_not_a_prefix(batch["input_mask"])
    size = MAX_TOKENS if shard_set.tokenizer is None else len(shard_set.tokenizer)
    features = shard_set.layout.features()
    for name in (feature.name for feature in features if feature.holds == "ids"):
        cause = f"{name} has an id outside the vocabulary of {size:,}"
        yield cause, (batch[name] < 0) | (batch[name] >= size)
    # Google's script pads with 0, whichever id [PAD] has.
    pads = {shard_set.special_ids.pad or 0} | (
        set() if shard_set.manifest and shard_set.tokenizer else {0}
    )
    is_pad = (batch["input_ids"] == min(pads)) | (batch["input_ids"] == max(pads))
    yield "input_ids has a token where input_mask has padding", ~is_token & ~is_pad
    if WEIGHTS in batch:
        yield from _prediction_violations(batch, is_token.sum(axis=1), shard_set)
    check_special_tokens = (
        _packing_violations if shard_set.layout.is_packed else _special_token_violations
    )
    yield from check_special_tokens(batch, is_token, shard_set)
    for name in (feature.name for feature in features if feature.holds == "flags"):
        yield f"{name} is not 0 or 1", batch[name] & ~1 != 0


def _special_token_violations(batch: Batch, is_token: Array, shard_set: ShardSet) -> _Violations:
    """Check [CLS] and [SEP] with the masks undone, as Google's random tokens can be either."""
    ids = true_ids(batch)
    special = shard_set.special_ids
    lengths = is_token.sum(axis=1)
    is_cls, is_sep = is_token & (ids == special.cls), is_token & (ids == special.sep)
    yield "it does not start with its only [CLS]", ~is_cls[:, 0] | (is_cls.sum(axis=1) > 1)
    yield "it does not end with [SEP]", ~is_sep[np.arange(len(ids)), lengths - 1]
    template = shard_set.template
    if len(template.between) == 2 and not shard_set.is_mlm:
        # RoBERTa has two [SEP]s between segments. From here on, only the second counts.
        rows = np.arange(len(ids))
        first = is_sep.argmax(axis=1)
        is_doubled = (first < lengths - 2) & is_sep[rows, np.minimum(first + 1, lengths - 1)]
        if shard_set.manifest:
            yield "only one [SEP] parts its segments", (is_sep.sum(axis=1) > 1) & ~is_doubled
        yield "a segment is empty", first == 1
        is_sep[rows, first] &= ~is_doubled
    yield "a segment is empty", (is_cls | is_sep)[:, :-1] & is_sep[:, 1:]
    objective = OBJECTIVES.get(shard_set.settings.get("objective", ""))
    # ELECTRA's unlabelled records have one segment or two, and other programs' may too.
    may_be_pair = objective is None or objective.max_segments == 2
    if shard_set.label_names:
        yield "it does not have two [SEP]s", is_sep.sum(axis=1) != 2
    elif objective and not shard_set.settings["cross_documents"]:
        most = "two [SEP]s" if may_be_pair else "one [SEP]"
        yield f"it has more than {most}", is_sep.sum(axis=1) > objective.max_segments
    in_b = is_token & (np.arange(ids.shape[1]) > is_sep.argmax(axis=1)[:, None])
    is_pair = (batch["segment_ids"] == in_b * template.has_types).all(axis=1)
    is_single = ~batch["segment_ids"].any(axis=1)
    is_valid = is_pair if shard_set.label_names else is_single | (is_pair & may_be_pair)
    yield "segment_ids does not mark the segments", ~is_valid


def _packing_violations(batch: Batch, is_token: Array, shard_set: ShardSet) -> _Violations:
    ids = true_ids(batch)
    special = shard_set.special_ids
    is_cls, is_sep = is_token & (ids == special.cls), is_token & (ids == special.sep)
    yield "it does not start with [CLS]", ~is_cls[:, 0]
    is_last = is_token & np.pad((is_cls | ~is_token)[:, 1:], ((0, 0), (0, 1)), constant_values=True)
    yield "a sequence does not end with its only [SEP]", is_sep != is_last
    yield "a sequence is empty", is_cls[:, :-1] & is_sep[:, 1:]
    numbers = np.cumsum(is_cls, axis=1) * is_token
    yield f"{SEQUENCE_IDS} does not number the sequences", batch[SEQUENCE_IDS] != numbers
    places = np.arange(ids.shape[1])
    positions = (places - np.maximum.accumulate(places * is_cls, axis=1)) * is_token
    yield f"{POSITION_IDS} does not count from each [CLS]", batch[POSITION_IDS] != positions
    yield "segment_ids is not all 0", batch["segment_ids"] != 0


def _prediction_violations(batch: Batch, lengths: Array, shard_set: ShardSet) -> _Violations:
    positions = batch[POSITIONS]
    is_real = batch[WEIGHTS] == 1
    special = shard_set.special_ids
    yield f"{WEIGHTS} is not ones, then zeros", _is_not_a_prefix(batch[WEIGHTS])
    # A weight of 0 may rule out every word of an instance.
    if not (shard_set.manifest and shard_set.manifest.spec.mask_weights):
        yield "nothing in it is predicted", ~is_real[:, 0] & (lengths > 2)
    yield "a prediction with weight 0 is not all 0", ~is_real & (positions | batch[TRUE_IDS] != 0)
    is_outside = (positions < 1) | (positions >= lengths[:, None] - 1)
    yield "a predicted position is outside the text", is_real & is_outside
    yield f"{POSITIONS} is not ascending", is_real[:, 1:] & (np.diff(positions) <= 0)
    is_special = (batch[TRUE_IDS] == special.cls) | (batch[TRUE_IDS] == special.sep)
    yield "[CLS] or [SEP] is predicted", is_real & is_special
    if shard_set.tokenizer is not None:
        is_stray = (batch["input_ids"] == special.mask) & (batch["input_mask"] == 1)
        is_stray[predicted(batch)[:2]] = False
        yield "a [MASK] is not among the predictions", is_stray


def _is_not_a_prefix(flags: Array) -> Array:
    """True where a row departs from the pattern of ones followed by zeros."""
    return flags != (np.arange(flags.shape[1]) < (flags == 1).sum(axis=1)[:, None])
