"""Loading a model and a tokenizer from transformers, to fit the data that `train` was given."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bert_data.display import counted
from bert_data.errors import BertDataError, UsageError
from bert_data.io.names import TOKENIZER_FILE
from bert_data.tokenizers.files.loading import open_tokenizer
from bert_data.tokenizers.tokenizer import Tokenizer
from bert_data.training.collator import pair_label_name
from bert_data.training.libraries import torch, transformers
from bert_data.vocab.extension.old_pieces import new_ids

# A config's `vocab_size` is often rounded up to a multiple of 64 or 128, for speed.
_MOST_SPARE_IDS = 128

_log = logging.getLogger(__name__)


def load_config(model: str) -> Any:
    with report_loading_errors(model):
        return _checked(transformers.AutoConfig.from_pretrained(model), model)


def config_of(values: dict[str, Any], name: str) -> Any:
    with report_loading_errors(name):
        return _checked(transformers.AutoConfig.for_model(**{"model_type": "bert"} | values), name)


def adopt_vocabulary(config: Any, tokenizer: Tokenizer) -> None:
    """Give the config of a new model this vocabulary's size and special ids."""
    if not 0 <= config.vocab_size - len(tokenizer) < _MOST_SPARE_IDS:
        config.vocab_size = len(tokenizer)
    special = tokenizer.special_ids
    config.pad_token_id = special.pad
    others = {"bos": special.cls, "cls": special.cls, "eos": special.sep, "sep": special.sep}
    for role, id_ in (others | {"mask": special.mask}).items():
        if getattr(config, f"{role}_token_id", None) is not None:
            setattr(config, f"{role}_token_id", id_)


def compare_vocabularies(
    model: str, tokenizer: Tokenizer, data: str
) -> tuple[Tokenizer, list[int]]:
    """The model's own tokenizer, and the ids of the data's tokens that are new to it.

    Raises if an id means another token to the model. Filled slots and appended ids are fine.
    """
    try:
        own = open_tokenizer(model)
    except BertDataError as error:
        raise BertDataError(
            f"{model}: its vocabulary cannot be compared with that of {data} ({error.cause})",
            "save its tokenizer in the model's folder",
        ) from error
    fix = f"make the data with --vocab {model}, or add --from-scratch"
    if ids := new_ids(own, tokenizer, data, fix):
        _log.info(
            f"{data}: has {counted(len(ids), 'token')} that {model} lacks. A new run starts each "
            "from the mean of its old pieces."
        )
    if len(own) > len(tokenizer):
        _log.warning(
            f"{data}: lacks the last {counted(len(own) - len(tokenizer), 'token')} of {model}, and "
            f"so will the tokenizer that is saved; to keep them, make the data with --vocab {model}"
        )
    return own, ids


def new_model(config: Any, has_pairs: bool, attention: str | None) -> Any:
    with report_loading_errors(config.name_or_path or config.model_type):
        return _model_class(config, has_pairs).from_config(config, **_model_options(attention))


def load_model(name: str, config: Any, has_pairs: bool, attention: str | None) -> Any:
    with report_loading_errors(name):
        kind = _model_class(config, has_pairs)
        model, loading_info = kind.from_pretrained(
            name, config=config, output_loading_info=True, **_model_options(attention)
        )
    if new_modules := sorted({key.rpartition(".")[0] for key in loading_info["missing_keys"]}):
        _log.warning(
            f"{name}: has no weights for {', '.join(new_modules)}, so a new run starts these at "
            "random, and its first losses are high"
        )
    return model


def load_tokenizer(model: str) -> Any:
    with report_loading_errors(model):
        return transformers.AutoTokenizer.from_pretrained(model)


def as_transformers_tokenizer(tokenizer: Tokenizer, model_max_length: int) -> Any:
    """The same tokenizer, for `Trainer` to save beside the model."""
    contents = tokenizer.to_files(model_max_length)
    if whole := tokenizer.tokenizer_file():
        contents[TOKENIZER_FILE] = whole
    with tempfile.TemporaryDirectory() as folder:
        for name, content in contents.items():
            Path(folder, name).write_bytes(content)
        return transformers.AutoTokenizer.from_pretrained(folder)


def _checked(config: Any, name: str) -> Any:
    if type(config) not in transformers.MODEL_FOR_MASKED_LM_MAPPING:
        raise UsageError(
            f"{name}: a {config.model_type!r} model is not a masked language model",
            "name one like BERT",
        )
    return config


def _model_class(config: Any, has_pairs: bool) -> Any:
    if has_pairs and pair_label_name(config):
        return transformers.AutoModelForPreTraining
    if has_pairs:
        _log.warning(
            f"a {config.model_type!r} model has no head for pairs, so their labels are not used; "
            "the objective mlm suits it better"
        )
    return transformers.AutoModelForMaskedLM


def _model_options(attention: str | None) -> dict[str, Any]:
    # Weights of 16 bits would round small updates away. --bf16 still computes in 16.
    return {"dtype": torch.float32, "attn_implementation": attention}


@contextmanager
def report_loading_errors(name: str) -> Iterator[None]:
    try:
        yield
    except BertDataError:
        raise
    except (OSError, ValueError, ImportError) as error:
        cause = str(error).strip().partition("\n")[0]
        fix = "check --model, which is a name on the Hugging Face Hub or a model's folder"
        if isinstance(error, ImportError):
            fix = "install that, or choose another --model or --attn-implementation"
        raise BertDataError(f"{name}: transformers cannot load it ({cause})", fix) from error
