"""The config files that Hugging Face reads beside a vocabulary."""

import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from bert_data.errors import BertDataError
from bert_data.io import files
from bert_data.io.names import (
    ADDED_TOKENS_FILE,
    CONFIG_FILE,
    CONFIG_FILES,
    MODEL_FILE,
    SPECIAL_TOKENS_FILE,
)
from bert_data.tokenizers.template import SpecialIds, SpecialTokens

# The roles of special tokens, in the order in which transformers adds missing ones.
ROLES = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")
ADDED_TOKENS_KEY = "added_tokens_decoder"
# The key for special tokens that have no role, and its older name.
EXTRA_TOKENS_KEYS = ("extra_special_tokens", "additional_special_tokens")
NO_LIMIT = int(1e30)  # what transformers writes for no `model_max_length`

_BERT_BASE = {
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "hidden_size": 768,
    "intermediate_size": 3072,
    "hidden_act": "gelu",
    "hidden_dropout_prob": 0.1,
    "attention_probs_dropout_prob": 0.1,
    "initializer_range": 0.02,
}


@dataclass(frozen=True)
class Configs:
    """What the files beside a vocabulary say. A file that is not there counts as empty."""

    path: str = CONFIG_FILE
    tokenizer: dict[str, Any] = field(default_factory=dict)  # with special_tokens_map.json
    model: dict[str, Any] = field(default_factory=dict)
    model_type: str = ""
    tokenizer_class: tuple[str, str] | None = None  # its name, and the file that names it
    added_token_ids: dict[str, Any] = field(default_factory=dict)  # added_tokens.json

    def special_token(self, role: str) -> str | None:
        """The token of a role, such as "mask", if the tokenizer's config names one."""
        token = self.tokenizer.get(f"{role}_token")
        token = token.get("content") if isinstance(token, dict) else token
        return token if isinstance(token, str) else None

    def named_special_tokens(self) -> dict[str, str]:
        """The tokens that it names for the roles of pre-training."""
        return {role: it for role in SpecialTokens._fields if (it := self.special_token(role))}

    def flag(self, key: str, default: bool) -> bool:
        """A setting of the tokenizer's that is true or false."""
        value = self.tokenizer.get(key)
        if not isinstance(value, bool | None):
            raise BertDataError(f"{self.path}: its {key} must be true or false", "repair the file")
        return default if value is None else value

    @property
    def model_max_length(self) -> int | None:
        """The longest row, if it is stated."""
        length = self.tokenizer.get("model_max_length")
        return length if isinstance(length, int) and 0 < length < 1 << 24 else None


def read_configs(folder: str, names: Collection[str] = CONFIG_FILES) -> Configs:
    """Read the configs of these names, and merge them as AutoTokenizer does."""

    def read(name: str) -> dict[str, Any]:
        path = os.path.join(folder, name)
        is_there = name in names and files.exists(path)
        return files.read_json(path, "repair it or remove it") if is_there else {}

    tokenizer = read(CONFIG_FILE)
    added_token_ids = {}
    if ADDED_TOKENS_KEY not in tokenizer:  # It has taken the place of these two files.
        extra = {key: tokenizer[key] for key in EXTRA_TOKENS_KEYS if tokenizer.get(key)}
        tokenizer |= read(SPECIAL_TOKENS_FILE) | extra
        added_token_ids = read(ADDED_TOKENS_FILE)
    model = {}
    # A file with so common a name may belong to another program.
    with suppress(BertDataError):
        model = read(MODEL_FILE)
    is_model_config = "model_type" in model and type(model.get("vocab_size")) is int
    classes = (
        (str(config["tokenizer_class"]), name)
        for name, config in ((CONFIG_FILE, tokenizer), (MODEL_FILE, model))
        if config.get("tokenizer_class")
    )
    return Configs(
        path=os.path.join(folder, CONFIG_FILE),
        tokenizer=tokenizer,
        model=model if is_model_config else {},
        model_type=str(model.get("model_type") or ""),
        tokenizer_class=next(classes, None),
        added_token_ids=added_token_ids,
    )


def bert_base_config(vocab_size: int, pad_id: int | None, positions: int) -> dict[str, Any]:
    return {
        "model_type": "bert",
        "vocab_size": vocab_size,
        "pad_token_id": pad_id,
        "type_vocab_size": 2,
        "max_position_embeddings": positions,
        **_BERT_BASE,
    }


def roberta_base_config(vocab_size: int, special: SpecialIds, positions: int) -> dict[str, Any]:
    # RoBERTa counts positions from just past the padding id.
    config = bert_base_config(vocab_size, special.pad, positions + (special.pad or 0) + 1)
    return config | {
        "model_type": "roberta",
        "bos_token_id": special.cls,
        "eos_token_id": special.sep,
    }
