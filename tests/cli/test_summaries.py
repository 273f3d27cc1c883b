"""Every command and snippet that a summary prints is taken from its output, and run."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import ENGLISH, SAMPLES, write

import bert_data

# Spaces, quotes, a glob's brackets and a comma, at which Google's trainer parts its patterns.
FOLDER = "it's [v2], & more"


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def summary(cli, sample_vocab):
    """Runs a command, and gives the lines of its summary by their names."""

    def run(command, *options, inputs=SAMPLES, vocab=sample_vocab, folder=FOLDER):
        result = cli(command, *inputs, "--vocab", vocab, f"--output-dir={folder}", *options)
        return dict(re.findall(r"^  (\S+(?: \S+)*)  +(.*)$", result.stdout, re.M))

    return run


def parse_arguments(line):
    """Split what follows the explanation in the line for another project's trainer."""
    return shlex.split(line.partition(": ")[2])


def count_instances():
    return len(bert_data.open_dataset(FOLDER))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (ENGLISH.read_text(), []),
        (ENGLISH.read_text(), ["--verbatim"]),
        ("One sentence.\n\n" * 20, []),
        ("One document.\nOf two sentences.\n", []),
        ("☃ ☂ the\n☂ ☃\n\n" * 20, ["--max-unk-rate", 0.9]),
    ],
    ids=["pairs", "verbatim", "single sentences", "one document", "unknown words"],
)
def test_the_next_command_after_encode_runs(cli, summary, tmp_path, text, options):
    inputs = [write(tmp_path / "text", text)]
    lines = summary("encode", *options, inputs=inputs, folder=f"-{FOLDER}")
    program, *arguments = shlex.split(lines["next"])
    cli(*arguments)
    assert program == "bert-data" and len(bert_data.open_dataset("DIR")) > 0


def test_the_next_commands_after_clean_and_build_vocab_run(cli):
    def run_next(result, **placeholders):
        _, *arguments = shlex.split(re.search(r"^  next +(.*)$", result.stdout, re.M)[1])
        cli(*(placeholders.get(word, word) for word in arguments))

    vocab, cleaned = f"-{FOLDER}", f"-{FOLDER} too"
    run_next(cli("build-vocab", ENGLISH, f"--output-dir={vocab}"), FILES=ENGLISH, DIR="shards")
    run_next(cli("clean", ENGLISH, f"--output-dir={cleaned}"), NAME=f"./{vocab}", DIR="store")
    assert len(bert_data.open_dataset("shards")) > 0
    assert bert_data.open_stream("store", tokens=1000)[0].tokens[0] == "[CLS]"


def test_duplicates_that_a_store_dropped_are_counted_once(summary, tmp_path):
    twice = [write(tmp_path / "text", f"{ENGLISH.read_text()}\n\n" * 2)]
    dropped = summary("encode", "--drop-duplicates", inputs=twice, folder="store")["dropped"]
    lines = summary("create-pretraining", inputs=["store"])
    assert "duplicate" in dropped and lines["dropped"] == dropped and "duplicates" not in lines


@pytest.mark.parametrize("command", ["encode", "create-pretraining"])
def test_the_file_that_unknown_tokens_come_from_is_named(cli, sample_vocab, tmp_path, command):
    odd = write(tmp_path / "odd.txt", "☃ ☂ the the\nthe the ☂ ☃\n\n" * 40)
    options = "--vocab", sample_vocab, "--output-dir"
    assert f"of the tokens of {odd} are [UNK]" in cli(command, *SAMPLES, odd, *options, "a").stderr
    assert "[UNK]" not in cli(command, *SAMPLES, *options, "b").stderr


@pytest.mark.parametrize("command", ["stats", "validate", "inspect"])
def test_a_vocabulary_is_not_taken_for_shards(cli, sample_vocab, command):
    assert "is a vocabulary" in cli(command, sample_vocab, code=1).stderr


def test_megatron_is_offered_only_a_store_that_its_trainer_can_use(summary):
    assert "for Megatron" not in summary("encode", "--verbatim")
    bert_data.build_vocab(SAMPLES, "bpe", algorithm="byte-bpe", vocab_size=600)
    assert "for Megatron" not in summary("encode", vocab="bpe", folder="other")


@pytest.mark.peers
@pytest.mark.filterwarnings("ignore")
@pytest.mark.usefixtures("megatron")
def test_megatrons_bert_dataset_takes_every_document(summary, sample_vocab, monkeypatch):
    from megatron.core.datasets import bert_dataset, indexed_dataset, utils

    monkeypatch.setattr("torch.distributed.get_rank", lambda: 0)
    flag, path = shlex.split(summary("encode")["for Megatron"])
    tokens = (sample_vocab / "vocab.txt").read_text("utf-8").split()
    special = {role: tokens.index(f"[{role.upper()}]") for role in ("cls", "sep", "mask", "pad")}
    config = bert_dataset.BERTMaskedWordPieceDatasetConfig(
        random_seed=0,
        sequence_length=128,
        tokenizer=SimpleNamespace(inv_vocab=dict(enumerate(tokens)), eod=None, **special),
        masking_probability=0.15,
        short_sequence_probability=0.1,
        masking_max_ngram=3,
        masking_do_full_word=True,
        masking_do_permutation=False,
        masking_use_longer_ngrams=False,
        masking_use_geometric_distribution=False,
        classification_head=True,
        path_to_cache="cache",
    )
    config.tokenizer.unique_identifiers = {}
    store = indexed_dataset.IndexedDataset(path)
    documents = np.arange(len(store.document_indices) - 1)
    data = bert_dataset.BERTMaskedWordPieceDataset(
        store, path, documents, 1000, utils.Split.train, config
    )
    used = np.searchsorted(store.document_indices, data.sample_index[:, 0], "right") - 1
    assert flag == "--data-path" and set(used) == set(documents)
    assert data[0]["text"][0] == special["cls"] and data[0]["loss_mask"].any()


def test_open_dataset_loads_unmasked_tfrecords(summary):
    lines = summary("create-pretraining", "--masking", "none")
    assert len(eval(lines["load with"])) == count_instances()


@pytest.mark.peers
def test_datasets_loads_parquet(summary, monkeypatch, tmp_path):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    lines = summary("create-pretraining", "--format", "parquet", "--eval-fraction", 0.2)
    assert len(eval(lines["load with"], {"datasets": datasets})["train"]) == count_instances()


# The library's own `__init__` would also load its datasets, and so torchvision.
ITERATE_OVER_MDS = """
import sys
from importlib import util
sys.modules["streaming"] = util.module_from_spec(util.find_spec("streaming"))
import streaming.base as streaming
print(sum(1 for sample in {}))
"""


@pytest.mark.peers
@pytest.mark.parametrize("is_remote", [False, True])
def test_streaming_iterates_over_mds(summary, s3, monkeypatch, tmp_path, is_remote):
    folder = f"{s3.root}/out" if is_remote else FOLDER
    monkeypatch.setenv("S3_ENDPOINT_URL", s3.url)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    for name in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY":
        monkeypatch.setenv(name, "made-up")
    lines = summary("create-pretraining", "--format", "mds", "--dupe-factor", 1, folder=folder)
    program = ITERATE_OVER_MDS.format(lines["load with"])
    samples = subprocess.check_output([sys.executable, "-c", program])
    assert int(samples) == len(bert_data.open_dataset(folder))


@pytest.mark.peers
def test_the_collator_batches_packed_rows(summary):
    import transformers

    lines = summary("create-pretraining", "--objective", "mlm", "--pack", "--dupe-factor", 1)
    config = transformers.BertConfig.from_json_file(f"{FOLDER}/bert_config.json")
    config.update({"num_hidden_layers": 1, "hidden_size": 24, "intermediate_size": 24})
    model = transformers.BertForMaskedLM(config)
    collate = eval(lines["batch with"].partition(", or ")[0], globals(), {"model": model})
    rows = eval(lines["load with"]).to_torch()
    assert model(**collate([rows[0], rows[1]])).loss.isfinite()


# In a process of its own, as its flags have the names of those in Google's other script.
READ_AS_GOOGLES_TRAINER = """
import sys
from unittest import mock
import tensorflow.compat.v1 as tf
from absl import flags

# Its model and its optimizer need TensorFlow 1. Its flags and its reader do not.
sys.modules["tensorflow.contrib"] = sys.modules["bert.optimization"] = mock.Mock()
from bert import modeling, run_pretraining

given = flags.FLAGS
given(sys.argv)
paths = [path for pattern in given.input_file.split(",") for path in tf.gfile.Glob(pattern)]
lengths = given.max_seq_length, given.max_predictions_per_seq
batches = run_pretraining.input_fn_builder(paths, *lengths, is_training=False)({"batch_size": 2})
print(len(paths), modeling.BertConfig.from_json_file(given.bert_config_file).vocab_size)
print(*next(iter(batches))["input_ids"].shape)
"""


@pytest.mark.slow
def test_googles_trainer_reads_the_shards_by_its_flags(summary):
    lines = summary("create-pretraining", "--max-seq-length", 64, "--num-shards", 3)
    flags = parse_arguments(lines["for BERT"])
    read = subprocess.check_output([sys.executable, "-c", READ_AS_GOOGLES_TRAINER, *flags])
    assert read.split() == [b"3", b"3000", b"2", b"64"]


@pytest.mark.parametrize("schema", ["albert", "model-garden"])
def test_the_other_schemas_parse_by_the_printed_lengths(tf, summary, schema):
    lines = summary("create-pretraining", "--schema", schema, "--max-seq-length", 64)
    if schema == "albert":
        given = dict(flag[2:].split("=") for flag in parse_arguments(lines["for ALBERT"]))
        patterns, ids = given["input_file"], ("token_boundary", given["max_seq_length"])
    else:
        given = dict(re.findall(r"(\w+): (.*?)(?:, (?=\w+: )|$)", lines["train_data"]))
        patterns, ids = given["input_path"], ("input_word_ids", given["seq_length"])
    lengths = dict([ids, ("masked_lm_ids", given["max_predictions_per_seq"])])
    features = {name: tf.io.FixedLenFeature([int(n)], tf.int64) for name, n in lengths.items()}
    paths = [path for pattern in patterns.split(",") for path in tf.io.gfile.glob(pattern)]
    [records] = tf.data.TFRecordDataset(paths).batch(10**6)
    assert len(tf.io.parse_example(records, features)[ids[0]]) == count_instances()


def test_electra_is_not_pointed_at_a_vocabulary_that_is_not_there(summary):
    bert_data.build_vocab(SAMPLES, "bpe", algorithm="byte-bpe", vocab_size=600)
    options = ["--objective", "electra", "--masking", "none"]
    assert "--hparams" in summary("create-pretraining", *options, folder="other")["for ELECTRA"]
    assert "for ELECTRA" not in summary("create-pretraining", *options, vocab="bpe")


def test_a_vocabulary_of_plain_inputs_lists_no_source(cli, tmp_path):
    text = write(tmp_path / "text", "A cat sat.\nA dog ran.\n")
    assert "  source " not in cli("build-vocab", text, "--output-dir", tmp_path / "out").stdout


@pytest.mark.parametrize("objective", ["nsp", "sop", "electra"])
def test_pairs_come_with_the_share_of_text_that_truncation_loses(summary, tmp_path, objective):
    options = ["--objective", objective, "--dupe-factor", 3]
    said = summary("create-pretraining", *options)["truncated"]
    train = json.loads((tmp_path / FOLDER / "manifest.json").read_text())["splits"]["train"]
    lost = train["truncated_tokens"] / (3 * train["corpus_tokens"])
    assert lost > 0 and said.startswith(f"{lost:.1%} of the text")
    assert "truncated" not in summary("create-pretraining", "--objective", "mlm", folder="other")


@pytest.mark.peers
@pytest.mark.parametrize("recipe", ["bert", "roberta", "albert", "modernbert", "packed"])
def test_next_command_after_create_pretraining_trains_a_model(cli, summary, recipe):
    lines = summary("create-pretraining", "--recipe", recipe, "--max-seq-length", 32)
    program, *arguments = shlex.split(lines["next"])
    assert program == "bert-data"
    config_path = Path(FOLDER, "bert_config.json")
    tiny_sizes = {"num_hidden_layers": 1, "hidden_size": 24, "intermediate_size": 24}
    config_path.write_text(json.dumps(json.loads(config_path.read_text()) | tiny_sizes))
    cli(*arguments, "--use-cpu", "--max-steps", 1)
    assert Path("DIR/model.safetensors").exists()


def test_googles_flags_name_their_script_and_tensorflow_version(summary):
    lines = summary("create-pretraining")
    assert "run_pretraining.py of google-research/bert (TensorFlow 1): --" in lines["for BERT"]
    assert lines["next"].startswith("bert-data train ")


def test_electra_objective_by_default_is_unmasked_and_not_sent_to_train(summary):
    lines = summary("create-pretraining", "--objective", "electra")
    assert not any("[MASK]" in row.tokens for row in bert_data.open_dataset(FOLDER)[:50])
    assert "--hparams" in lines["for ELECTRA"] and "next" not in lines


@pytest.mark.parametrize(
    "options", [["--masking", "token"], ["--masked-lm-prob", 0.2], ["--format", "parquet"]]
)
def test_electra_shards_that_its_trainer_cannot_use_get_no_command(summary, options):
    lines = summary("create-pretraining", "--objective", "electra", *options)
    assert not any(re.search("run_pretraining|bert-data train", line) for line in lines.values())
    assert lines["masking rate"].startswith("none") == ("parquet" in options)


def test_electra_stream_is_not_sent_to_train(cli, summary):
    summary("encode", folder="store")
    config = write(Path("run.toml"), '[stream]\ninputs = "store"\nobjective = "electra"\n')
    output = cli("run", config).stdout
    assert "ELECTRA trainer" in output and "bert-data train" not in output


def parse_modernbert_overrides(lines):
    """Parse them as OmegaConf does, for which each value is YAML."""
    import yaml

    _, _, _, *overrides = parse_arguments(lines["for ModernBERT"])
    pairs = (override.split("=", 1) for override in overrides)
    return {key: yaml.safe_load(value) for key, value in pairs}


@pytest.mark.peers
@pytest.mark.parametrize("eval_fraction", [0, 0.2])
def test_modernbert_overrides_name_existing_splits_and_tokenizer(
    summary, monkeypatch, eval_fraction
):
    from transformers import AutoTokenizer

    options = ["--recipe", "modernbert", "--eval-fraction", eval_fraction]
    overrides = parse_modernbert_overrides(summary("create-pretraining", *options, folder="a: #1"))
    monkeypatch.chdir("/")  # The trainer runs in its own repository.
    assert Path(overrides["data_local"], "train/index.json").exists()
    if eval_fraction:
        split = overrides["eval_loader.dataset.split"]
        assert Path(overrides["data_local"], split, "index.json").exists()
    else:
        assert overrides["eval_loader"] is None
    assert len(AutoTokenizer.from_pretrained(overrides["tokenizer_name"])) == 3000
    assert overrides["model.model_config.vocab_size"] == 3008
    assert overrides["max_seq_len"] == 1024


def test_modernbert_overrides_for_remote_shards_ask_for_a_local_copy(summary, s3):
    lines = summary("create-pretraining", "--recipe", "modernbert", folder=f"{s3.root}/out")
    assert not any("data_remote" in line for line in lines.values())
    assert parse_modernbert_overrides(lines)["data_local"] == "COPY"
