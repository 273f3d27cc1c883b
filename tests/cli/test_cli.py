import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from support import COMMAND, ENGLISH, ROOT, SAMPLES, SPECIALS, contents, write, write_vocab

from bert_data import UsageError, build_vocab, create_pretraining, open_dataset, open_stream
from bert_data.cli.main import main
from bert_data.commands.run import read_config


@pytest.mark.parametrize("command", ["", *main.commands])
def test_help_loads_nothing_heavy(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "bert_data", *command.split(), "--help"]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "Usage: bert-data" in result.stdout
    assert "click" in imported and not imported & {"numba", "numpy", "tensorflow"}


def test_the_summary_has_the_figures_and_the_trainers_flags(cli, sample_vocab, tmp_path):
    arguments = ["--vocab", sample_vocab, "--output-dir", tmp_path, "--max-seq-length", 512]
    result = cli("create-pretraining", *SAMPLES, *arguments)
    for fact in "documents", "tokens", "[UNK] rate", "label balance", "masking rate", "size":
        assert f"  {fact}  " in result.stdout
    assert f"{len(open_dataset(tmp_path)):,} (mean length" in result.stdout
    assert "--max_seq_length=512 --max_predictions_per_seq=77" in result.stdout
    assert "case kept, accents kept (from tokenizer_config.json)" in result.stderr
    assert result.stderr.count("Warning") == 1 and "are padding" in result.stderr
    assert "%|" not in result.stderr
    assert cli("create-pretraining", *SAMPLES, *arguments).stdout == result.stdout


@pytest.mark.parametrize("command", ["build-vocab", "create-pretraining"])
@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (["missing.txt"], "missing.txt: no such file"),
        ([ENGLISH, "*.text"], "*.text: no file matches"),
        (["empty.txt"], "empty.txt: the corpus holds no text"),
        (["blank.txt"], "blank.txt: the corpus holds no text"),
        ([ENGLISH, "latin.txt"], "latin.txt, line 2: not valid UTF-8"),
    ],
)
def test_bad_input_is_one_line_and_writes_nothing(
    cli, sample_vocab, tmp_path, monkeypatch, command, inputs, message
):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "empty.txt", "")
    write(tmp_path / "blank.txt", " \n\n\u200b\n")
    write(tmp_path / "latin.txt", b"fine\ncaf\xe9\n")
    vocab = ["--vocab", sample_vocab] if command == "create-pretraining" else []
    result = cli(command, *inputs, *vocab, "--output-dir", "new/out", code=1)
    assert result.stderr.splitlines()[-1].startswith(f"Error: {message}")
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("option", "value", "valid"),
    [
        ("--max-seq-length", 4, "from 5 to 32768"),
        ("--masked-lm-prob", 1.5, "from 0 to 1"),
        ("--masked-lm-prob", "nan", "from 0 to 1"),
        ("--dupe-factor", 0, "from 1 to"),
        ("--workers", 0, "from 1 to"),
        ("--num-shards", 50000, "more than the"),
    ],
)
def test_a_setting_out_of_range_is_a_usage_error(cli, sample_vocab, tmp_path, option, value, valid):
    arguments = ["--vocab", sample_vocab, "--output-dir", tmp_path / "out", option, value]
    result = cli("create-pretraining", ENGLISH, *arguments, code=2)
    assert option in result.stderr and valid in result.stderr
    assert not (tmp_path / "out").exists()


def test_an_output_path_that_is_a_file_is_an_error(cli, tmp_path):
    taken = write(tmp_path / "taken", "mine")
    assert "cannot write" in cli("build-vocab", ENGLISH, "--output-dir", taken, code=1).stderr
    assert taken.read_text() == "mine"


def test_the_api_suggests_the_nearest_option(sample_vocab, tmp_path):
    with pytest.raises(UsageError, match="did you mean 'dupe_factor'"):
        create_pretraining(ENGLISH, sample_vocab, tmp_path, dup_factor=2)


def test_inspect_shows_segments_masks_and_labels(cli, sample_shards):
    first = open_dataset(sample_shards)[0]
    text = cli("inspect", sample_shards, "--limit", 2).stdout
    assert text.startswith(f"#0  {first.label}") and "#1  " in text and "#2  " not in text
    assert text.count("\nA  [CLS] ") == text.count("\nB  ") == 2
    masked = next(each for each in first.predictions if each.kind == "masked")
    assert f"{{[MASK]→{masked.true_token.removeprefix('##')}}}" in text and "##" not in text
    assert cli("inspect", sample_shards).stderr.count("\n") == 1  # only the legend
    listed = cli("inspect", sample_shards, "--limit", 1, "--tokens").stdout
    seen = re.sub(r"\{=(\S+)\}|\{(\S+)→\S+\}", r"\1\2", listed).splitlines()
    assert f"{seen[1][3:]} {seen[2][3:]}" == " ".join(first.tokens)
    lines = cli("inspect", sample_shards, "--limit", 3, "--json").stdout.splitlines()
    assert len(lines) == 3
    assert json.loads(lines[0])["input_ids"] == first["input_ids"].tolist()


def test_users_text_cannot_steer_the_terminal(cli, sample_shards, tmp_path):
    vocab = write_vocab(tmp_path / "vocab.txt", SPECIALS + [f"\x1b]{n}\u202e" for n in range(3000)])
    shown = cli("inspect", sample_shards, "--vocab", vocab).stdout
    shown += cli("inspect", "\x1b]0;title\a", code=1).stderr
    assert "\\x1b" in shown and not set(shown) & set("\x1b\a\u202e")


def test_run_chains_the_stages_and_skips_them_the_second_time(cli, tmp_path):
    project = tmp_path / "project [v2]"
    for name in "configs", "sample_corpus":
        shutil.copytree(ROOT / name, project / name)
    cli("run", project / "configs" / "sample.toml")
    before = contents(project / "out" / "shards")
    assert before["vocab.txt"] == (project / "out" / "vocab" / "vocab.txt").read_bytes()
    assert cli("run", project / "configs" / "sample.toml").stderr.count("is up to date") == 2
    assert contents(project / "out" / "shards") == before


@pytest.mark.parametrize(
    "config",
    [
        pytest.param(path, id=path.name, marks=[pytest.mark.peers] * (path.stem == "modernbert"))
        for path in sorted((ROOT / "configs").glob("*.toml"))
    ],
)
def test_shipped_configs_run(cli, tmp_path, config):
    shutil.copytree(ROOT / "sample_corpus", tmp_path / "sample_corpus")
    for sample in SAMPLES:
        write(tmp_path / "data" / sample.stem / "text.txt", sample.read_bytes())
    copy = write(tmp_path / "configs" / config.name, config.read_bytes())
    cli("run", copy)
    steps, has_stream = read_config(str(copy))
    data = open_stream(copy) if has_stream else open_dataset(steps[-1].arguments["output_dir"])
    assert len(data) > 10


@pytest.mark.parametrize(
    ("last_table", "message"),
    [
        (
            "[create_pretraining]\noutput_dir = 'o'\nmax_seq_len = 5",
            "did you mean 'max_seq_length'",
        ),
        ("[create_pretraining]\noutput_dir = 'o'\ndupe_factor = '5'", "must be a whole number"),
        ("[create_pretraining]\noutput_dir = 3", "must be a path"),
        ("[create_pretraining]", "output_dir is missing"),
        ("[create-pretraining]", "did you mean 'create_pretraining'"),
        ("[[prepare]]", "single brackets"),
        ("[create_pretraining", "not valid TOML"),
    ],
)
def test_a_config_is_checked_whole_before_any_stage_runs(cli, tmp_path, last_table, message):
    first_table = f"[build_vocab]\ninputs = ['{ENGLISH}']\noutput_dir = 'vocab'\n"
    config = write(tmp_path / "config.toml", first_table + last_table)
    assert message in cli("run", config, code=2).stderr
    assert not (tmp_path / "vocab").exists()


def test_an_unset_shell_variable_is_not_a_path(cli, tmp_path):
    assert "is empty" in cli("inspect", "", code=2).stderr
    with pytest.raises(UsageError, match="--output-dir is empty"):
        build_vocab(ENGLISH, "")


@pytest.mark.parametrize(
    "name", ["create-pretraining", "encode", "build-vocab", "tokenize", "clean"]
)
def test_help_has_headings_and_fits_80_columns_with_every_name_whole(name):
    environment = os.environ | {"COLUMNS": "80"}
    text = subprocess.check_output([*COMMAND, name, "--help"], text=True, env=environment)
    assert max(map(len, text.splitlines())) <= 80 and "\nReading the input:\n" in text
    options = [each for each in main.commands[name].params if each.param_type_name == "option"]
    spellings = {spelling for each in options for spelling in each.opts + each.secondary_opts}
    assert set(re.findall(r"--[\w-]+", text)) == spellings | {"--help"}


@pytest.mark.parametrize("group", [[], ["vocab"]])
def test_no_commands_summary_is_cut_at_80_columns(group):
    environment = os.environ | {"COLUMNS": "80"}
    text = subprocess.check_output([*COMMAND, *group, "--help"], text=True, env=environment)
    assert "..." not in text.split("Commands:")[1]
