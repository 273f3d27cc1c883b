"""The `manifest.json` of `create-pretraining`: its settings and inputs, and what it wrote."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import msgspec

from bert_data.config.options import Groups, restore_options
from bert_data.config.settings import (
    CleaningSettings,
    CorpusSettings,
    InstanceSettings,
    MaskSettings,
    MixSettings,
    OutputSettings,
    SplitSettings,
    TokenizerSettings,
)
from bert_data.engine.manifest import Manifest, Results
from bert_data.engine.output_folder import find_manifest
from bert_data.errors import reading
from bert_data.io.files import Count, FileRecord
from bert_data.io.names import MANIFEST_FILE
from bert_data.sampling.masking.weights import WeightsRecord
from bert_data.sampling.planning import SplitCounts
from bert_data.shards.origins import is_origins_file
from bert_data.shards.shard import Sections
from bert_data.store.source_statistics import SourceStatistics
from bert_data.store.statistics import CorpusStatistics
from bert_data.tokenizers.files.manifest import TokenizingSpec


class ShardSpec(TokenizingSpec, kw_only=True):
    option_groups: ClassVar[Groups] = (
        InstanceSettings,
        MaskSettings,
        SplitSettings,
        MixSettings,
        CleaningSettings,
        OutputSettings,
        CorpusSettings,
    )

    mask_weights: WeightsRecord | None = None

    def options(self) -> dict[str, Any]:
        # The manifest has the resolved cap. It is 0 for unmasked shards, which no option may be.
        cap = self.settings.get("max_predictions_per_seq") or None
        stored = self.settings | {"max_predictions_per_seq": cap} | self.tokenizer
        options = restore_options(stored, (*self.option_groups, TokenizerSettings))
        cap = MaskSettings.pick(options).prediction_cap(options["max_seq_length"])
        return options | {"max_predictions_per_seq": cap}

    def changes_since(self, earlier: Self) -> Iterator[str]:
        if earlier.mask_weights != self.mask_weights:
            yield "the mask weights changed"
        yield from super().changes_since(earlier)


class ShardRecord(FileRecord, frozen=True):
    split: str
    instances: Count
    predictions: Count
    sections: Sections | msgspec.UnsetType = msgspec.UNSET


class ShardResults(Results):
    num_instances: Count
    statistics: CorpusStatistics
    splits: dict[str, SplitCounts]
    shards: list[ShardRecord]
    sources: list[SourceStatistics] = msgspec.field(default_factory=list)
    text_files: list[str] = msgspec.field(default_factory=list)  # as in a store's manifest
    eval_overlap: float | msgspec.UnsetType = msgspec.UNSET  # the share of its 13-grams in train
    # Whether the records have `token_boundary`, for words that the ids do not show.
    keeps_segmentation: bool = False

    def __post_init__(self) -> None:
        if "train" not in self.splits or {shard.split for shard in self.shards} != {*self.splits}:
            raise ValueError("its shards and its splits do not match")

    def all_files(self) -> list[FileRecord]:
        return [*self.shards, *self.files]

    def may_be_edited(self, file: FileRecord) -> bool:
        is_in_a_split = isinstance(file, ShardRecord) or "/" in file.name
        return not (is_in_a_split or is_origins_file(file.name))


ShardManifest = Manifest[ShardSpec, ShardResults]


def find_shard_manifest(folder: str) -> ShardManifest | None:
    with reading(folder):
        found = find_manifest(folder, MANIFEST_FILE)
    return Manifest(found.part(ShardSpec), found.part(ShardResults)) if found else None
