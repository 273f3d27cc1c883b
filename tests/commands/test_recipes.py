"""Named recipes, and how they combine with other options."""

import json
import shutil
import tomllib

import pytest
from support import ROOT, SAMPLES, shard_bytes, write

from bert_data import UsageError, create_pretraining, load_tokenizer, open_dataset
from bert_data.config.options import option_names
from bert_data.config.recipes import with_recipe
from bert_data.config.settings import RECIPES, InstanceSettings, MaskSettings, OutputSettings

GROUPS = InstanceSettings, MaskSettings, OutputSettings


def settings_of(options):
    return [group.pick(options) for group in GROUPS]


@pytest.mark.parametrize("name", sorted(RECIPES.keys() - {"packed"}))
def test_a_recipe_is_the_options_of_its_config(name):
    path = ROOT / "configs" / f"{'english_128' if name == 'bert' else name}.toml"
    table = tomllib.loads(path.read_text("utf-8"))["create_pretraining"]
    assert settings_of(with_recipe({"recipe": name})) == settings_of(table)
    assert RECIPES[name].keys() <= set(option_names(GROUPS))


@pytest.mark.parametrize(
    ("name", "given", "dropped"),
    [
        ("packed", {"dupe_factor": 10, "max_seq_length": 128}, []),
        ("packed", {"objective": "nsp"}, ["pack"]),
        ("packed", {"cross_documents": True}, ["pack"]),
        ("roberta", {"pack": True}, ["cross_documents"]),
        ("albert", {"masking": "token"}, ["max_span_words", "span_end_prob"]),
        ("albert", {"max_span_words": 5, "format": "parquet"}, ["schema"]),
        ("electra", {"objective": "mlm"}, ["short_seq_prob"]),
    ],
)
def test_a_given_option_wins_and_what_no_longer_applies_is_dropped(name, given, dropped):
    kept = {key: value for key, value in RECIPES[name].items() if key not in dropped}
    assert settings_of(with_recipe({"recipe": name, **given})) == settings_of(kept | given)


def test_an_option_that_the_recipe_leaves_no_use_for_is_refused():
    with pytest.raises(UsageError, match="--recipe packed: --masked-lm-prob has no effect"):
        with_recipe({"recipe": "packed", "masked_lm_prob": 0.3})
    with pytest.raises(UsageError, match="--recipe must be one of bert, roberta"):
        with_recipe({"recipe": "spanbert"})


def test_the_command_a_config_and_python_agree(cli, sample_vocab, tmp_path):
    paths = [*SAMPLES, "--vocab", sample_vocab, "--output-dir", tmp_path / "a"]
    result = cli("create-pretraining", *paths, "--recipe", "packed", "--no-pack")
    assert f"bert-data train {tmp_path / 'a'} --from-scratch" in result.stdout.splitlines()[-1]
    create_pretraining(SAMPLES, sample_vocab, tmp_path / "b", **RECIPES["packed"] | {"pack": False})
    table = {"inputs": SAMPLES, "vocab": sample_vocab, "output_dir": "c", "recipe": "packed"}
    lines = [f"{key} = {json.dumps(value, default=str)}" for key, value in table.items()]
    cli(
        "run",
        write(tmp_path / "c.toml", "\n".join(["[create_pretraining]", *lines, "pack = false"])),
    )
    assert shard_bytes(tmp_path / "a") == shard_bytes(tmp_path / "b") == shard_bytes(tmp_path / "c")


@pytest.mark.parametrize(
    ("model_type", "recipe"), [("distilbert", "packed"), ("electra", "electra"), ("bert", None)]
)
def test_pairs_for_a_model_with_no_pair_head_name_its_recipe(
    sample_vocab, tmp_path, caplog, model_type, recipe
):
    config = {"model_type": model_type, "vocab_size": 30000, "hidden_size": 8}
    model = write(tmp_path / "model/config.json", json.dumps(config)).parent
    shutil.copy(sample_vocab / "vocab.txt", model)
    create_pretraining(SAMPLES, model, tmp_path / "pairs", dupe_factor=1)
    assert (f"--recipe {recipe}" in caplog.text) == bool(recipe) == ("no head" in caplog.text)
    caplog.clear()
    create_pretraining(SAMPLES, model, tmp_path / "fitting", recipe=recipe or "bert")
    assert "no head" not in caplog.text


@pytest.mark.parametrize("model_type", ["bert", "distilbert"])
def test_summary_with_a_model_gives_googles_flags_only_for_bert(
    cli, sample_vocab, tmp_path, model_type
):
    config = {"model_type": model_type, "vocab_size": 30000, "hidden_size": 8}
    model = write(tmp_path / "model/config.json", json.dumps(config)).parent
    shutil.copy(sample_vocab / "vocab.txt", model)
    result = cli("create-pretraining", *SAMPLES, "--vocab", model, "--output-dir", tmp_path / "out")
    assert result.stdout.endswith("--model NAME --output-dir DIR\n")
    assert ("run_pretraining.py" in result.stdout) == (model_type == "bert")


def test_roberta_config_trains_a_cased_byte_level_vocabulary(cli, tmp_path):
    write(tmp_path / "data/en/text.txt", SAMPLES[0].read_bytes())
    cli("run", write(tmp_path / "configs/r.toml", (ROOT / "configs/roberta.toml").read_text()))
    tokenizer = load_tokenizer(tmp_path / "out/english/roberta")
    ids = tokenizer.encode_batch(["The Café ☃"])["input_ids"][0].tolist()
    assert tokenizer.decode(ids) == "<s>The Café ☃</s>"


def test_the_settings_that_stats_prints_can_be_given_again(cli, sample_vocab, tmp_path):
    paths = [*SAMPLES, "--vocab", sample_vocab, "--output-dir", tmp_path]
    cli("create-pretraining", *paths, "--recipe", "packed")
    options = cli("stats", tmp_path).stdout.partition("  settings ")[2].splitlines()[0].split()
    assert "--pack" in options
    assert "up to date" in cli("create-pretraining", *paths, *options).stderr


def test_the_report_gives_settings_eval_and_the_sequences(sample_vocab, tmp_path):
    sources = [{"name": path.stem, "inputs": path} for path in SAMPLES]
    options = {"recipe": "packed", "eval_fraction": 0.3, "sources": sources}
    create_pretraining(vocab=sample_vocab, output_dir=tmp_path, **options)
    data, held_out = open_dataset(tmp_path), open_dataset(tmp_path, "eval")
    stats = data.stats()
    lengths = [
        row.tolist().count(number)
        for batch in data.batches(8)
        for row in batch["sequence_ids"]
        for number in range(1, row.max() + 1)
    ]
    assert stats["sequence_length_counts"] == [lengths.count(length) for length in range(513)]
    assert len(data) < stats["batch_size"] and stats["steps_per_epoch"] == 1
    assert stats["eval"]["instances"] == len(held_out)
    figures = held_out.stats()
    assert sum(stats["eval"]["tokens"].values()) == figures["tokens"] - 2 * figures["sequences"]
    for text in "--max-seq-length 512 --objective mlm --pack", "% en, ", "packed sequences, on":
        assert text in stats._repr_html_()
