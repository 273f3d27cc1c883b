"""The files of a saved model: transformers' own, and the modules of sentence-transformers."""

import json
import os
import re
from pathlib import Path, PurePosixPath

from bert_data.io.names import TOKENIZER_FILES
from bert_data.training.data_state import STATE_FILE
from bert_data.training.libraries import transformers

ARGUMENTS_FILE = transformers.trainer.TRAINING_ARGS_NAME

_WEIGHTS_NAME = re.compile(r"(pytorch_)?model(-\d+-of-\d+)?\.(safetensors|bin)(\.index\.json)?")
_MODULES_FILE = "modules.json"
_SENTENCE_CONFIG_FILES = ("sentence_bert_config.json", "config_sentence_transformers.json")
_MODULE_FILES = ("config.json", "model.safetensors", "pytorch_model.bin")
_OTHER_NAMES = {*TOKENIZER_FILES, STATE_FILE, ARGUMENTS_FILE}


def list_model_files(directory: str) -> list[str]:
    """List the names in `directory` that saving a model there could overwrite."""
    names = sorted(os.listdir(directory)) if os.path.isdir(directory) else []
    return [name for name in names if name in _OTHER_NAMES or _WEIGHTS_NAME.fullmatch(name)]


def has_weights(directory: Path) -> bool:
    return any(_WEIGHTS_NAME.fullmatch(path.name) for path in directory.glob("*"))


def find_model_file(model: str, name: str) -> str | None:
    """Return the local path of a file of `model`, a Hub name or a directory, if it has the file."""
    return transformers.utils.cached_file(model, name, _raise_exceptions_for_missing_entries=False)


def read_sentence_modules(model: str) -> dict[str, bytes]:
    """Read the files that make `model` a sentence-transformers model, by relative path.

    They hold its pooling, its normalization and its length limit, which transformers does not save.
    """
    if not (modules_path := find_model_file(model, _MODULES_FILE)):
        return {}
    names = [_MODULES_FILE, *_SENTENCE_CONFIG_FILES]
    for module in json.loads(Path(modules_path).read_bytes()):
        directory = PurePosixPath(module.get("path", ""))
        if directory.parts and not directory.is_absolute() and ".." not in directory.parts:
            names += (str(directory / name) for name in _MODULE_FILES)
    paths = {name: find_model_file(model, name) for name in names}
    return {name: Path(path).read_bytes() for name, path in paths.items() if path}
