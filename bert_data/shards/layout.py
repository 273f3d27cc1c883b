"""The features that an instance can have, and which of them a dataset's records hold.

Writers, readers, `validate` and the loaders all go by `FEATURES`. A batch always has BERT's names,
and a `Layout` gives the names that are stored.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

from bert_data.errors import BertDataError
from bert_data.sampling.batch import (
    BOUNDARY,
    LABEL,
    POSITION_IDS,
    POSITIONS,
    SEQUENCE_IDS,
    TRUE_IDS,
    WEIGHTS,
)

MAX_WIDTH = 32768


class Feature(NamedTuple):
    """One named array of an instance. `is_in` says whether a layout has it."""

    name: str
    one_for_each: Literal["token", "prediction", "instance"]
    holds: Literal["ids", "flags", "positions", "weights"]
    hugging_face_name: str | None = None
    model_garden_name: str | None = None
    is_in: Callable[[Layout], bool] = lambda layout: True

    @property
    def is_float(self) -> bool:
        return self.holds == "weights"


FEATURES = (
    Feature("input_ids", "token", "ids", "input_ids", "input_word_ids"),
    Feature("input_mask", "token", "flags", "attention_mask"),
    Feature("segment_ids", "token", "flags", "token_type_ids", "input_type_ids"),
    Feature(BOUNDARY, "token", "flags", BOUNDARY, is_in=lambda it: it.has_boundaries),
    Feature(POSITION_IDS, "token", "positions", POSITION_IDS, is_in=lambda it: it.is_packed),
    Feature(SEQUENCE_IDS, "token", "positions", SEQUENCE_IDS, is_in=lambda it: it.is_packed),
    Feature(POSITIONS, "prediction", "positions"),
    Feature(TRUE_IDS, "prediction", "ids"),
    Feature(WEIGHTS, "prediction", "weights"),
    Feature(LABEL, "instance", "flags", "next_sentence_label", is_in=lambda it: it.has_label),
)
STORED_NAMES = tuple(name for it in FEATURES for name in (it.name, it.model_garden_name) if name)
FLOAT_NAMES = tuple(feature.name for feature in FEATURES if feature.is_float)


@dataclass(frozen=True)
class Layout:
    """Which features a dataset's records have, how long they are, and what they are named."""

    max_seq_length: int
    max_predictions_per_seq: int  # 0 for unmasked records
    schema: str = "bert"
    has_label: bool = True
    is_packed: bool = False
    may_have_pairs: bool = True  # as far as is known
    has_boundaries: bool = False

    @classmethod
    def of_features(cls, widths: Mapping[str, int], path: str) -> Self:
        """The layout of a record whose features have these numbers of values."""
        length = widths.get("input_ids") or widths.get("input_word_ids")
        if not length or not all(0 < width <= MAX_WIDTH for width in widths.values()):
            raise BertDataError(
                f"{path}: its records have no input_ids of 1 to {MAX_WIDTH:,} integers, so they "
                "are not BERT pre-training instances",
                "check the path",
            )
        schema = "albert" if BOUNDARY in widths else "bert"
        schema = schema if "input_ids" in widths else "model-garden"
        return cls(
            length,
            widths.get(POSITIONS, 0),
            schema,
            has_label=LABEL in widths,
            is_packed=SEQUENCE_IDS in widths,
            has_boundaries=BOUNDARY in widths,
        )

    def features(self) -> list[Feature]:
        return [feature for feature in FEATURES if feature.is_in(self) and self.width(feature)]

    def width(self, feature: Feature) -> int:
        """The number of values that a record has for a feature."""
        counts = {"token": self.max_seq_length, "prediction": self.max_predictions_per_seq}
        return counts.get(feature.one_for_each, 1)

    def widths(self) -> dict[str, int]:
        return {feature.name: self.width(feature) for feature in self.features()}

    def stored_name(self, feature: Feature) -> str:
        return (self.schema == "model-garden" and feature.model_garden_name) or feature.name

    def trainer_flags(self) -> dict[str, Any]:
        """The flags that a trainer needs in order to parse the records."""
        flags: dict[str, Any] = {"max_seq_length": self.max_seq_length}
        if self.schema == "model-garden":
            flags = {"seq_length": self.max_seq_length, "use_v2_feature_names": True}
        if self.max_predictions_per_seq:
            flags["max_predictions_per_seq"] = self.max_predictions_per_seq
        return flags
