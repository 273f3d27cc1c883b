"""Whatever goes wrong ends in one line that says what, and never in a traceback."""

import glob
import json
import os
import random
import re
import resource
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from itertools import cycle

import pyarrow
import pyarrow.parquet
import pytest
from click.testing import CliRunner
from support import COMMAND, ENGLISH, in_own_mounts, tree, write

import bert_data
from bert_data import BertDataError
from bert_data.cli.main import main
from bert_data.config import settings
from bert_data.config.options import flag
from bert_data.readers import chunks, decoding, input_format

pytestmark = pytest.mark.slow

TEXT = "the a.\nof the\n\nin a\nto the \u2603\n\na of\nthe in\n"
WRONG_VALUES = [None, "?", "", -1, 0, 1.5, True, [], [1], {}, 10**30, float("nan"), "\ud800"]
EXTREME_VALUES = [
    *(0, -1, 1, 2**31, 2**63, 10**30, 10**400, -(10**400), 1e-320, 1e308, float("inf")),
    *("", "\0", "\udc80", "(", "a{99999999999}", "(" * 5000, "(?<=a*)", "(?u)(?a)a", "x" * 5000),
    *("idna", "punycode", "utf-7", "unicode_escape", "undefined", "hex", "://", "nope://a"),
]


def ends_clearly(*arguments):
    """Run a command that may succeed or fail, but must not crash."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0 or "Error: " in result.stderr, arguments
    return result


@pytest.fixture
def commands(sample_vocab, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "text", TEXT)
    vocab = ["text", "--vocab", sample_vocab]
    return {
        "clean": ["clean", "text", "--output-dir", "out"],
        "prepare": ["prepare", "text", "--output", "out/text"],
        "build_vocab": ["build-vocab", "text", "--output-dir", "out"],
        "extend_vocab": ["vocab", "extend", *vocab, "--output-dir", "out"],
        "encode": ["encode", *vocab, "--output-dir", "out"],
        "create_pretraining": ["create-pretraining", *vocab, "--output-dir", "out"],
        "tokenize": ["tokenize", *vocab, "--json"],
    }


def places_in(value):
    """Each container within a JSON value, with each of its keys."""
    for key in value if isinstance(value, dict) else range(isinstance(value, list) and len(value)):
        yield value, key
        yield from places_in(value[key])


@pytest.mark.parametrize(
    "command", ["clean", "prepare", "build_vocab", "extend_vocab", "encode", "create_pretraining"]
)
def test_any_damage_to_a_manifest_is_named_or_changes_no_data(cli, commands, tmp_path, command):
    cli(*commands[command])
    [path] = (tmp_path / "out").glob("*manifest.json")
    good = shutil.copytree(tmp_path / "out", tmp_path / "good") / path.name
    data = tree(good.parent)
    del data[path.name]
    readers = {
        "clean": [
            ["validate", "out"],
            ["stats", "out"],
            ["prepare", "out", "--output", "shards/a"],
        ],
        "encode": [["validate", "out"], ["create-pretraining", "out", "--output-dir", "shards"]],
        "create_pretraining": [[name, "out"] for name in ("validate", "stats", "inspect")],
    }
    draw = random.Random(command)
    for number in range(len(list(places_in(json.loads(good.read_text()))))):
        for value in None, draw.choice(WRONG_VALUES), ...:
            manifest = json.loads(good.read_text())
            container, key = list(places_in(manifest))[number]
            container[key] = value
            if value is ...:
                del container[key]
            for folder in "out", "shards":
                shutil.rmtree(tmp_path / folder, ignore_errors=True)
            shutil.copytree(good.parent, tmp_path / "out")
            write(path, json.dumps(manifest))
            result = ends_clearly(*draw.choice([commands[command], *readers.get(command, [])]))
            assert result.exit_code == 0 or re.search(r"\bout\b", result.output), result.output
            assert tree(tmp_path / "out").items() >= data.items(), (key, value)


@pytest.mark.parametrize(
    "command", ["clean", "prepare", "build_vocab", "encode", "create_pretraining"]
)
def test_a_manifest_with_a_key_of_the_wrong_type_is_refused(cli, commands, tmp_path, command):
    cli(*commands[command])
    [path] = (tmp_path / "out").glob("*manifest.json")
    good = json.loads(path.read_text())
    for key in good:
        write(path, json.dumps(good | {key: [[]]}))
        assert f"{path.name}: damaged" in cli(*commands[command], code=1).stderr, key


@pytest.mark.parametrize(
    "command",
    ["clean", "prepare", "build_vocab", "extend_vocab", "encode", "create_pretraining", "tokenize"],
)
def test_any_extreme_option(commands, tmp_path, command):
    draw = random.Random(command)
    options = [each for group in getattr(settings, command.upper()) for each in group.offered()]
    # A scheduler's address would be connected to.
    for option in (each for each in options if each.name != "scheduler"):
        is_text = "str" in str(option.type)
        values = [each for each in EXTREME_VALUES if isinstance(each, str) == is_text]
        for value in values if "bool" not in str(option.type) else []:
            shutil.rmtree(tmp_path / "out", ignore_errors=True)
            ends_clearly(*commands[command], f"{flag(option.name)}={value}")
        if command == "create_pretraining":
            value = draw.choice([*EXTREME_VALUES, *WRONG_VALUES, 10**5000])
            with suppress(BertDataError):
                bert_data.create_pretraining(
                    "text", commands[command][3], "api", **{option.name: value}
                )


@pytest.mark.parametrize(
    "path", ["a\0b", "a\ud800", "x" * 5000, "\udc80/" * 3, "text/a", "nope://a", "://"]
)
def test_any_extreme_path(commands, path):
    for arguments in commands.values():
        for place, argument in enumerate(arguments):
            if str(argument).startswith(("text", "out", "/")):
                ends_clearly(*arguments[:place], path, *arguments[place + 1 :])
    for command in "run", "inspect", "stats", "validate":
        ends_clearly(command, path)


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_standard_output_that_cannot_be_written(sample_shards, sample_vocab, tmp_path, unbuffered):
    def run(arguments, path):
        def limit_files():  # A write that passes the limit is cut short, and only the next fails.
            resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

        with open(path, "wb") as output:
            result = subprocess.run(
                [*COMMAND, *arguments],
                stdout=output,
                stderr=subprocess.PIPE,
                text=True,
                preexec_fn=limit_files,
                env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
            )
        assert result.returncode == 1
        assert result.stderr.splitlines()[-1].startswith(
            "Error: standard output: cannot be written"
        )

    tokenize = ["tokenize", ENGLISH, "--vocab", sample_vocab]
    run(tokenize, tmp_path / "limited")
    run([*tokenize, "--json"], tmp_path / "limited")
    for arguments in tokenize, ["inspect", sample_shards], ["--help"]:
        run(arguments, "/dev/full")


def test_a_kernel_cache_that_is_emptied_or_full(sample_vocab, tmp_path):
    command = [*COMMAND, "tokenize", write(tmp_path / "text", "the"), "--vocab", sample_vocab]
    cache = tmp_path / "cache"
    options = {"env": os.environ | {"NUMBA_CACHE_DIR": str(cache)}}

    def run():
        result = subprocess.run(command, capture_output=True, text=True, **options)
        assert result.stdout == "the\n"
        return result.stderr

    run()
    for path, suffix in zip(sorted(cache.rglob("*.nbi")), cycle([".nbi", ".1.nbc"])):
        write(path.with_suffix(suffix), "")
    assert "is damaged, and is made again" in run()
    assert "Compiling" not in run()
    result = in_own_mounts(f"mount -t tmpfs -o size=8k none {cache}", command, **options)
    assert result.stdout == "the\n" and "No space left" in result.stderr
    assert "NUMBA_CACHE_DIR" in result.stderr


def test_an_oversized_row_is_blamed_on_its_file(cli, tmp_path, monkeypatch):
    for module in chunks, input_format, decoding:
        monkeypatch.setattr(module, "MAX_LINE_BYTES", 1 << 20)
    monkeypatch.setattr("bert_data.readers.formats.parquet._LARGEST_GROUP_BYTES", 1 << 19)
    table = pyarrow.table({"text": ["Short.", "Long. " * 400_000]})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    options = ["--input-format", "parquet", "--output", tmp_path / "out"]
    assert "a.parquet, row 2: " in cli("prepare", tmp_path / "a.parquet", *options, code=1).stderr


def test_a_containers_limits_decide_the_workers_and_the_way_to_read_a_store(tmp_path):
    limits = "mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup && mkdir memory"
    limits += " && echo '100000 100000' > cpu.max && echo 400000000 > memory/memory.limit_in_bytes"
    ids = tmp_path / "ids"
    with ids.open("wb") as file:
        file.truncate(300_000_000)
    check = f"""
from pathlib import Path
from bert_data.engine.threads import usable_cores
from bert_data.io.files import HashedFile
from bert_data.store import gathering, token_store
store = token_store.TokenStore(dict(ids=HashedFile(Path({str(ids)!r}), "")), "uint16")
print(usable_cores(), gathering.fits_in_memory(store))
"""
    assert in_own_mounts(limits, [sys.executable, "-c", check]).stdout == "1 False\n"
    assert in_own_mounts("true", [sys.executable, "-c", check]).stdout.endswith("True\n")


@pytest.mark.parametrize("name", ["run[2]", "a,b", "why?", "plain"])
def test_the_printed_pattern_finds_the_shards_and_no_others(tf, cli, sample_vocab, tmp_path, name):
    for other in "run2", "a-b", "a_b", "a b", "whys":
        write(tmp_path / other / "train-0.tfrecord", "")
    options = ["--vocab", sample_vocab, "--output-dir", tmp_path / name]
    flags = shlex.split(cli("create-pretraining", ENGLISH, *options).stdout.splitlines()[-2])
    [pattern] = [each.removeprefix("--input_file=") for each in flags if "--input_file" in each]
    for find in tf.io.gfile.glob, glob.glob:
        found = [path for part in pattern.split(",") for path in find(part)]
        assert found == [str(tmp_path / name / "train-00000-of-00001.tfrecord")]


def test_parquet_has_no_trainer_flags(cli, sample_vocab, tmp_path):
    bert_data.create_pretraining(ENGLISH, sample_vocab, tmp_path, format="parquet")
    assert "max_seq_length" not in cli("stats", tmp_path).stdout
    assert "max_seq_length" not in bert_data.open_dataset(tmp_path)._repr_html_()
