"""Combining a named recipe with the options that a user gives."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from bert_data.config.options import Settings, option_names
from bert_data.config.settings import (
    RECIPES,
    InstanceSettings,
    MaskSettings,
    OutputSettings,
    RecipeSettings,
)
from bert_data.errors import UsageError

# Each of these only refines another option, and means nothing if that is changed.
_REFINEMENTS: dict[str, type[Settings]] = {
    "pack": InstanceSettings,
    "cross_documents": InstanceSettings,
    "short_seq_prob": InstanceSettings,
    "max_span_words": MaskSettings,
    "span_end_prob": MaskSettings,
    "schema": OutputSettings,
}


def with_recipe(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options, with `recipe` replaced by what it stands for. Those that are given win."""
    name = RecipeSettings.pick(options).recipe
    given = {key: value for key, value in options.items() if key != "recipe"}
    combined = {**RECIPES[name], **given}
    has_mask_options = not given.keys().isdisjoint(option_names((MaskSettings,)))
    if given.get("objective") == "electra" and not has_mask_options:
        combined["masking"] = "none"  # Its trainer would take stored masks for the text.
    unsure = [key for key in _REFINEMENTS if key in RECIPES[name] and key not in given]
    combined |= {key: getattr(_REFINEMENTS[key], key) for key in unsure}
    try:
        for group in InstanceSettings, MaskSettings, OutputSettings:
            group.pick(combined)
    except UsageError as error:
        raise error.within(f"--recipe {name}") if RECIPES[name] else error from None
    for key in unsure:
        with suppress(UsageError):
            refined = combined | {key: RECIPES[name][key]}
            _REFINEMENTS[key].pick(refined)
            combined = refined
    return combined
