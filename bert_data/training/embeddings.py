"""Giving a model embeddings for the new tokens of an extended vocabulary.

It imports neither torch nor transformers, so that `from bert_data import *` works without them.
"""

import logging
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from bert_data.display import counted
from bert_data.errors import BertDataError, UsageError
from bert_data.io.files import StrPath
from bert_data.tokenizers.files.loading import open_tokenizer
from bert_data.tokenizers.tokenizer import Tokenizer
from bert_data.vocab.extension.old_pieces import new_ids, old_pieces

_log = logging.getLogger(__name__)


def extend_embeddings(model: Any, vocab: StrPath, old_vocab: StrPath | None = None) -> list[int]:
    """Fit a transformers model to a vocabulary that `vocab extend` made, and return the new ids.

    >>> model = AutoModelForMaskedLM.from_pretrained("FacebookAI/roberta-base")  # doctest: +SKIP
    >>> len(extend_embeddings(model, "korean-vocab"))  # doctest: +SKIP
    4000

    The model is resized in place, and each new token starts as the mean of its old pieces. `vocab`
    may also be a store or shards. `old_vocab` is the vocabulary that the model was trained with:
    by default, the one that it was loaded beside. Call this once, before making the optimizer.
    """
    if not hasattr(model, "resize_token_embeddings"):
        raise UsageError(
            f"extend_embeddings takes a model of transformers, not a {type(model).__name__}",
            "load it first, and call this before wrapping it",
        )
    new = open_tokenizer(vocab)
    old = _loaded_beside(model) if old_vocab is None else open_tokenizer(old_vocab)
    ids = new_ids(old, new, str(vocab), f"make it with `bert-data vocab extend --vocab {old.name}`")
    start_new_tokens(model, old, new, ids)
    return ids


def start_new_tokens(model: Any, old: Tokenizer, new: Tokenizer, ids: list[int]) -> None:
    """Resize the model for `new`, and set the rows of these ids to the means of their pieces."""
    rows = _count_rows(model.get_input_embeddings().weight)
    pieces = dict(zip(ids, old_pieces(old, new, ids), strict=True)) if ids else {}
    if lacking := range(rows, min(len(old), len(new))):
        _log.warning(
            f"{old.name}: has {counted(len(lacking), 'token')} more than its model has embeddings, "
            "and those start from the mean of all; if `vocab extend` made it, leave the model's "
            "own tokenizer beside the model, so that they start from their old pieces"
        )
        pieces |= {id_: [] for id_ in lacking}
    if not pieces:
        return
    if len(new) > rows:
        _resize(model, len(new))
    for parameter in _token_parameters(model):
        with _gather_partitions(parameter):
            _set_to_piece_means(parameter.data, min(rows, len(old)), pieces)


def _set_to_piece_means(table: Any, trained_count: int, pieces: dict[int, list[int]]) -> None:
    """Set each token's row to the mean of its pieces among the first `trained_count` rows."""
    trained = table[:trained_count]
    mean_of_all = trained.mean(0)
    known_pieces = ([id_ for id_ in ids if id_ < trained_count] for ids in pieces.values())
    means = [trained[ids].mean(0) if ids else mean_of_all for ids in known_pieces]
    for id_, mean in zip(pieces, means, strict=True):
        table[id_] = mean


def _count_rows(parameter: Any) -> int:
    """Under DeepSpeed's ZeRO-3 a parameter is empty, and `ds_shape` is its shape."""
    return getattr(parameter, "ds_shape", parameter.shape)[0]


def _gather_partitions(parameter: Any) -> AbstractContextManager[Any]:
    """Make all of a ZeRO-3 parameter readable and writable within the context."""
    if not hasattr(parameter, "ds_shape"):
        return nullcontext()
    import deepspeed

    return deepspeed.zero.GatheredParameters(parameter, modifier_rank=0)


def _loaded_beside(model: Any) -> Tokenizer:
    fix = "pass the vocabulary that it was trained with as old_vocab"
    if not model.name_or_path:
        raise UsageError("the model was not loaded by name, so its vocabulary is not known", fix)
    try:
        return open_tokenizer(model.name_or_path)
    except BertDataError as error:
        raise BertDataError(
            f"the model's vocabulary cannot be read ({error.cause})", fix
        ) from error


def _resize(model: Any, size: int) -> None:
    # A head may have a bias apart from its output layer's. transformers then ties the two, or
    # resizes only one, and either way the model that it saves is not the one that it loads.
    output = model.get_output_embeddings()
    own_biases = {head: head.bias for head in _heads(model) if head.bias is not output.bias}
    resized = model if _get_output_layer(model) is not None else model.base_model
    resized.resize_token_embeddings(size, mean_resizing=False)
    for head, bias in own_biases.items():
        with _gather_partitions(bias):
            values = bias.data.new_zeros(size)
            values[: len(bias)] = bias.data
        head.bias = type(bias)(values, bias.requires_grad)
        if hasattr(bias, "ds_shape"):
            bias.convert_to_zero_parameters([head.bias])


def _get_output_layer(model: Any) -> Any:
    """Return the layer that gives a logit for each token, or None.

    DeBERTa without `legacy` has none, and `get_output_embeddings` returns a hidden layer of it.
    """
    output, embeddings = model.get_output_embeddings(), model.get_input_embeddings()
    has_token_rows = output and _count_rows(output.weight) == _count_rows(embeddings.weight)
    return output if has_token_rows else None


def _token_parameters(model: Any) -> list[Any]:
    """The parameters with a row for each token. Tied ones are listed once."""
    found = [model.get_input_embeddings().weight, *(head.bias for head in _heads(model))]
    if (output := _get_output_layer(model)) is not None:
        found += output.parameters()
    return list({id(parameter): parameter for parameter in found}.values())


def _heads(model: Any) -> list[Any]:
    """The modules that hold the output layer, and a bias beside it."""
    output = model.get_output_embeddings()
    holders = (module for module in model.modules() if output in module.children())
    return [module for module in holders if getattr(module, "bias", None) is not None]
