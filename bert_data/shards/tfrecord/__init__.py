"""TFRecord files of `tf.train.Example`s, as BERT's own trainers read them."""

import json
import shlex
from contextlib import suppress

from bert_data.display import as_flags, escape_glob
from bert_data.errors import BertDataError
from bert_data.io import files
from bert_data.io.names import MODEL_CONFIG_FILE
from bert_data.sampling.batch import TOKENS_PER_BATCH
from bert_data.shards.layout import Layout
from bert_data.shards.manifest import ShardManifest
from bert_data.shards.shard import Sections
from bert_data.shards.shard_format import ShardContent, ShardFormat
from bert_data.shards.tfrecord.reader import TFRecordShard
from bert_data.shards.tfrecord.writer import serialize

_MAX_SECTIONS = 64


class TFRecordFormat(ShardFormat):
    always_has_label = True  # Google's reader needs one.

    def write(self, file: files.NewFile, content: ShardContent, layout: Layout) -> Sections | None:
        names = {layout.stored_name(feature): feature.name for feature in layout.features()}
        size = max(1, TOKENS_PER_BATCH // layout.max_seq_length)  # of the smallest section
        records, offsets = [0], [0]
        for builder in content.builders:
            for data, ends in serialize(builder, names):
                counts = [*range(size, len(ends), size), len(ends)]
                records += [records[-1] + count for count in counts]
                offsets += [file.size + int(ends[count - 1]) for count in counts]
                file.write(data)
        step = -(-len(records) // _MAX_SECTIONS)
        sections = Sections(*([*bounds[:-1:step], bounds[-1]] for bounds in (records, offsets)))
        return sections if len(sections.records) > 2 else None

    def open(self, path: str) -> TFRecordShard:
        return TFRecordShard(path)

    def how_to_load(self, folder: str, layout: Layout) -> tuple[str, str]:
        if _is_for_googles_trainers(layout) and layout.schema == "model-garden":
            parameters = {"input_path": _train_pattern(folder)} | layout.trainer_flags()
            return "train_data", ", ".join(f"{name}: {value}" for name, value in parameters.items())
        return "load with", f"bert_data.open_dataset({folder!r})"

    def describe_trainer(
        self, directory: str, layout: Layout, manifest: ShardManifest
    ) -> tuple[str, str] | None:
        if layout.schema == "model-garden":
            return None
        if manifest.spec.options()["objective"] == "electra":
            model, flags = "electra", _format_electra_flags(directory, layout, manifest)
        else:
            model, flags = layout.schema, _format_bert_flags(directory, layout)
        if not flags:
            return None
        script = f"run_pretraining.py of google-research/{model} (TensorFlow 1)"
        return f"for {model.upper()}", f"flags for {script}: {flags}"


def _format_bert_flags(directory: str, layout: Layout) -> str | None:
    """Format the flags of BERT's or ALBERT's trainer, if it can train on the shards."""
    if not _is_for_googles_trainers(layout):
        return None
    config = files.join(directory, MODEL_CONFIG_FILE)
    if layout.schema == "albert":  # Its config has sizes that BERT's lacks.
        config = "CONFIG"
    elif not _describes_bert(config):
        return None
    paths = {"input_file": _train_pattern(directory), f"{layout.schema}_config_file": config}
    flags = {name: shlex.quote(path) for name, path in paths.items()} | layout.trainer_flags()
    return f"{as_flags(flags)} --do_train=true --output_dir=DIR"


def _format_electra_flags(directory: str, layout: Layout, manifest: ShardManifest) -> str | None:
    """Format the flags of ELECTRA's trainer, which needs unmasked text and a `vocab.txt`."""
    has_vocab_file = any(file.name == "vocab.txt" for file in manifest.results.files)
    if layout.max_predictions_per_seq or not has_vocab_file:
        return None
    assert manifest.spec.vocabulary
    # It defaults to other file names, and to the size of BERT's vocabulary.
    hparams = {
        "pretrain_tfrecords": _train_pattern(directory),
        "vocab_file": files.join(directory, "vocab.txt"),
        "vocab_size": manifest.spec.vocabulary.size,
        "do_lower_case": manifest.spec.options()["lower_case"],
        "max_seq_length": layout.max_seq_length,
    }
    return shlex.join(
        ["--data-dir", "DIR", "--model-name", "NAME", "--hparams", json.dumps(hparams)]
    )


def _is_for_googles_trainers(layout: Layout) -> bool:
    return bool(layout.max_predictions_per_seq) and not layout.is_packed


def _describes_bert(config: str) -> bool:
    """Whether Google's trainer can build the model. A user may have edited its config."""
    with suppress(BertDataError):
        return files.read_json(config, "").get("model_type", "bert") == "bert"
    return True


def _train_pattern(folder: str) -> str:
    return files.join(escape_glob(folder), "train-*.tfrecord")


FORMAT = TFRecordFormat()
