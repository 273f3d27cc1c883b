"""The rows that `train` reads: those of a stream, or those of shards."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from bert_data.config.options import flag, option_names
from bert_data.config.phases import parse_start
from bert_data.config.settings import MaskSettings
from bert_data.display import counted
from bert_data.errors import BertDataError, UsageError
from bert_data.inspection.plan import warn_of_findings
from bert_data.io import files
from bert_data.io.names import MODEL_CONFIG_FILE
from bert_data.sampling.recipe import OBJECTIVES
from bert_data.sampling.stream.opening import find_run, is_run_file, open_run, pin_stores
from bert_data.shards.selection import Selection
from bert_data.shards.shard_set import ShardSet, find_shards
from bert_data.store.saved_inputs import find_stores
from bert_data.training import models
from bert_data.training.collator import TAKE_PACKED_ROWS, check_takes_packed_rows, count_positions
from bert_data.training.continuation import find_next_shuffle_seed, find_stream_start
from bert_data.training.data_state import START_KEY, DataState
from bert_data.training.dynamic_masks import dynamic_masks
from bert_data.training.stream_dataset import StreamDataset
from bert_data.training.torch_loader import TorchDataset

DEFAULT_LENGTH = 512
_MASKING = "whole-word"

_log = logging.getLogger(__name__)


def open_rows(data: Sequence[str], options: Mapping[str, Any], model: str | None) -> TrainingRows:
    is_stream = is_run_file(data) or any(map(find_stores, data))
    return _StreamRows(data, options) if is_stream else _ShardRows(data, options, model)


class _StreamRows:
    """The rows of stores, or of a run's file."""

    epochs = 1

    def __init__(self, data: Sequence[str], options: Mapping[str, Any]) -> None:
        run = find_run(data).with_options(options).with_defaults({"masking": _MASKING})
        self._stream = stream = open_run(run)
        self.run = pin_stores(run, stream.stores)
        self.name, self.tokenizer = stream.name, stream.stores.tokenizer
        self.batch_size = stream.phases[0].settings.batch_size  # Eval has that phase's length.
        self.has_eval = bool(stream.stores.sources("eval"))
        objective = stream.phases[0].settings.instances.objective
        _reject_electra(self.name, objective)
        self.has_pairs = OBJECTIVES[objective].label_names is not None

    def load_default_config(self) -> Any:
        return models.config_of(
            self.tokenizer.model_config(max(DEFAULT_LENGTH, self._length)), self.name
        )

    def fit(self, config: Any) -> None:
        """Open the stream again, with the length and the packing that suit the model."""
        was_packed = self._is_packed
        length = min(DEFAULT_LENGTH, count_positions(config) or DEFAULT_LENGTH)
        defaults = {"max_seq_length": length}
        if config.model_type not in TAKE_PACKED_ROWS:
            defaults["pack"] = False
        self.run = self.run.with_defaults(defaults)
        self._stream = open_run(self.run)
        _validate_model_fit(self.name, config, self._length, self._is_packed)
        if was_packed and not self._is_packed:
            _log.info(
                f"A {config.model_type!r} model is not known to keep packed sequences apart, so "
                "its rows are unpacked."
            )
        warn_of_findings(self._stream)

    def continue_after(self, model: str) -> dict[str, Any]:
        """Start after the rows that `model` was trained on. Returns no training options."""
        self.run = replace(self.run, start=find_stream_start(model, self._stream))
        self._stream = open_run(self.run)
        for source, row_count in self._stream.count_start_rows().items():
            _log.info(f"Source {source} continues after its first {counted(row_count, 'row')}.")
        return {}

    def restore(self, state: DataState) -> None:
        """Keep the rows before `state`: the run's own start, and the slope of its masking rates."""
        self.run = replace(self.run, start=parse_start(state.made_from.get(START_KEY, [])))
        self._stream = open_run(self.run)
        index = 0
        while index < len(self._stream.phases):
            phase, old_tokens = self._stream.phases[index], state.get_falling_tokens(index + 1)
            new_tokens = len(phase.rows) * phase.settings.instances.max_seq_length
            if old_tokens and old_tokens < new_tokens:
                last_rate = phase.settings.rates[1]
                extension = {"tokens": new_tokens - old_tokens, "masked_lm_prob": last_rate}
                self.run = self.run.split_phase(index, {"tokens": old_tokens}, extension)
                self._stream = open_run(self.run)
                _log.info(f"The tokens added to phase {index + 1} have its last masking rate.")
            index += 1

    def to_torch(self, seed: int) -> StreamDataset:
        return StreamDataset(self._stream, range(len(self._stream)), own_attention_mask=False)

    @property
    def _length(self) -> int:
        return max(phase.settings.instances.max_seq_length for phase in self._stream.phases)

    @property
    def _is_packed(self) -> bool:
        return self._stream.phases[0].settings.instances.pack


class _ShardRows:
    """The rows of shards, masked or not."""

    epochs = 3
    run = None

    def __init__(self, data: Sequence[str], options: Mapping[str, Any], model: str | None) -> None:
        self._shards = shards = _open_shards(data, model)
        if shards.tokenizer is None:
            raise BertDataError(f"{shards.name}: has no vocabulary", "put its vocab.txt beside it")
        self.name, self.tokenizer = shards.name, shards.tokenizer
        self.batch_size = options.get("batch_size")
        self.has_eval = shards.eval_split() is not None
        _reject_electra(self.name, shards.settings.get("objective"))
        self.has_pairs = shards.label_names is not None

        self._masking = {name: options[name] for name in options if name != "batch_size"}
        for name in self._masking.keys() - option_names((MaskSettings,)):
            raise UsageError(
                f"{self.name}: its rows are made already, so {flag(name)} cannot apply",
                "leave it out, or train on a store from `bert-data encode`",
            )
        if not shards.layout.max_predictions_per_seq:
            self._masking.setdefault("masking", _MASKING)

    def load_default_config(self) -> Any:
        path = files.join(self.name, MODEL_CONFIG_FILE)
        if self._shards.manifest and files.exists(path):  # The user may have edited it.
            return models.config_of(files.read_json(path, "repair it"), path)
        positions = max(DEFAULT_LENGTH, self._shards.layout.max_seq_length)
        return models.config_of(self.tokenizer.model_config(positions), self.name)

    def fit(self, config: Any) -> None:
        layout = self._shards.layout
        _validate_model_fit(self.name, config, layout.max_seq_length, layout.is_packed)

    def continue_after(self, model: str) -> dict[str, Any]:
        """Return the training options that give another order and other masks than `model` had."""
        seed = find_next_shuffle_seed(model)
        return {} if seed is None else {"seed": seed}

    def restore(self, state: DataState) -> None:
        """Do nothing: the rows follow from the seed, which a resumed run inherits."""

    def to_torch(self, seed: int) -> TorchDataset:
        masks = dynamic_masks(self._shards, seed, self._masking)
        return TorchDataset(Selection(self._shards), masks, own_attention_mask=False)


type TrainingRows = _StreamRows | _ShardRows


def _open_shards(data: Sequence[str], model: str | None) -> ShardSet:
    """The shards, with the model's vocabulary if they have none of their own."""
    shards = find_shards(data, None, None)
    if shards.manifest:
        return shards
    try:
        _ = shards.layout  # It reads the first records.
    except BertDataError as error:
        raise BertDataError(
            f"{shards.name}: is not a token store, a run's file or readable shards ({error.cause})",
            "if it is text, make a store of it first, with `bert-data encode`",
        ) from error
    if shards.tokenizer is None and model:
        _log.warning(f"{shards.name}: has no vocabulary, and is taken to have that of {model}")
        return find_shards(data, None, model)
    return shards


def _reject_electra(name: str, objective: str | None) -> None:
    if objective == "electra":
        raise UsageError(
            f"{name}: the objective electra needs a generator and a discriminator, and `train` "
            "trains one masked language model",
            "use the objective mlm, or give shards of --recipe electra to run_pretraining.py of "
            "github.com/google-research/electra",
        )


def _validate_model_fit(name: str, config: Any, length: int, is_packed: bool) -> None:
    """Reject rows that the model cannot take, before its weights are downloaded."""
    try:
        if is_packed:
            check_takes_packed_rows(config)
        if length > (limit := count_positions(config) or length):
            raise UsageError(
                f"has rows of {length:,} tokens, and the model has positions for {limit:,}",
                f"make the rows with --max-seq-length {limit}",
            )
    except UsageError as error:
        raise error.within(name) from None
