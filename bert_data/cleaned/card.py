"""The dataset card, which tells `load_dataset` which files are data, and of which types."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from bert_data.cleaned import shapes
from bert_data.cleaned.shapes import Shape

DEFAULT_CONFIG = "default"

# YAML refuses these, or takes them for line ends. A wrongly decoded header may have them.
_ESCAPED_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufffe\uffff]")
_TEXT = """\
# Cleaned text

Written by `bert-data clean`. Open it with `datasets.load_dataset(FOLDER)`, or name this folder as
the INPUT of another `bert-data` command.
"""


class Config(NamedTuple):
    """What `load_dataset` gives under one name."""

    patterns: Mapping[str, Sequence[str]]  # of the files of each split
    features: Shape  # None if the files have a schema


def dataset_card(configs: Mapping[str, Config]) -> bytes:
    header: dict[str, list[Any]] = {"configs": [], "dataset_info": []}
    for name, (patterns, shape) in configs.items():
        data_files = [{"split": split, "path": list(paths)} for split, paths in patterns.items()]
        header["configs"].append({"config_name": name, "data_files": data_files})
        # Left to guess from the first rows, it fails on a field that only later ones have.
        if isinstance(shape, dict):
            header["dataset_info"].append({"config_name": name, "features": _fields(shape)})
    lines = ["---"]
    for key, entries in header.items():
        lines += [f"{key}:"] if entries else []
        lines += [f"- {_as_yaml(entry)}" for entry in entries]
    return "\n".join([*lines, "---", "", _TEXT]).encode(errors="backslashreplace")


def _as_yaml(entry: Any) -> str:
    text = json.dumps(entry, ensure_ascii=False)  # JSON is YAML too.
    return _ESCAPED_IN_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _fields(shape: dict[str, Shape]) -> list[dict[str, Any]]:
    return [{"name": name, **_feature(inner)} for name, inner in shape.items()]


def _feature(shape: Shape) -> dict[str, Any]:
    if isinstance(shape, list):
        return {"list": _feature(shape[0])}
    if isinstance(shape, dict):
        return {"struct": _fields(shape)} if shape else {"dtype": shapes.MIXED}
    return {"dtype": shapes.type_name(shape)}
