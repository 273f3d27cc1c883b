"""Real kills, Ctrl-C, a full disk and a second run, and the same bytes in the end."""

import gzip
import os
import random
import shutil
import signal
import subprocess
import sys
from unittest import mock

import pytest
from support import SAMPLES, contents, tree, write

import bert_data
from bert_data import BertDataError, open_dataset
from bert_data.io import files

pytestmark = pytest.mark.slow

# Runs a command, and sends itself a signal after the n-th write of a stage's tasks. "End" stands
# for the writes that belong to no task: the claim, the small files and the manifest.
SELF_SIGNALLING = """
import itertools, os, signal, sys, threading
from bert_data.io import files
from bert_data.cli.main import main
from bert_data.engine.tasks import Stage

name, nth, number, *arguments = sys.argv[1:]
perform, write = Stage.perform, files.NewFile.write
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job would ignore it.
here, writes = threading.local(), itertools.count()

def performing(stage, task):
    here.stage = stage.name
    return perform(stage, task)

def writing(file, data):
    written = write(file, data)
    if file.path and getattr(here, "stage", "End") == name and next(writes) == int(nth):
        os.kill(os.getpid(), int(number))
    return written

Stage.perform, files.NewFile.write = performing, writing
main(arguments)
"""
WRITES_IN_EACH_STAGE = {
    "create-pretraining": {
        "Reading": 2,
        "Tokenizing": 12,
        "Storing": 12,
        "Finishing the store": 12,
        "Hashing documents": 2,
        "Holding out": 2,
        "Copying train": 9,
        "Comparing splits": 1,
        "Planning train": 1,
        "Writing train": 30,
        "Writing eval": 3,
        "End": 5,
    },
    "build-vocab": {"Counting": 30, "Merging counts 1": 8, "End": 4},
    "encode": {"Tokenizing": 12, "Storing": 12, "Writing": 9, "End": 4},
    "create-pretraining --sources": {
        "Dropping junk": 2,
        "Matching 5-grams": 2,
        "Dropping near-duplicates": 2,
        "Removing sentences": 9,
        "Sampling documents": 1,
        "Marking the sample": 2,
        "Copying train": 9,
        "Writing train": 9,
    },
    "create-pretraining --pack": {"Packing train": 1, "Writing train": 20, "End": 7},
    "clean --sources": {
        "Reading the text": 6,
        "Listing what stays": 2,
        "Picking rows": 6,
        "Writing": 4,
        "End": 4,
    },
    "clean --format parquet": {"Picking rows": 6, "Writing": 4},
    "prepare": {"Splitting": 4, "Writing": 4},
}


@pytest.fixture(scope="module")
def commands(tmp_path_factory, sample_vocab):
    """Each command, less its output, on a corpus large enough for several tasks a stage."""
    folder, text = (
        tmp_path_factory.mktemp("corpus"),
        b"\n".join(path.read_bytes() for path in SAMPLES * 9),
    )
    text += b"\nRain fell all day.\nThanks for reading.\n\nWe left early.\nThanks for reading.\n"
    write(folder / "a.txt", text)
    write(folder / "b.gz", gzip.compress(text))
    shards = ["--vocab", sample_vocab, "--num-shards", 6, "--eval-fraction", 0.2]
    tables = (
        f'[[source]]\nname = "{name}"\ninputs = "{folder / name}"\nrepeat = 1.5\n'
        for name in ("a.txt", "b.gz")
    )
    sources = write(tmp_path_factory.mktemp("sources") / "sources.toml", "".join(tables))
    cleaning = ["--drop-junk", "--drop-near-duplicates", "--drop-boilerplate", 2]
    return {
        "create-pretraining --sources": lambda out: [
            *(sources, *cleaning, *shards, "--output-dir", out)
        ],
        "create-pretraining": lambda out: [folder, *shards, "--output-dir", out],
        "create-pretraining --pack": lambda out: [
            *(folder, "--objective", "mlm", "--format", "mds", *shards, "--output-dir", out)
        ],
        "build-vocab": lambda out: [folder, "--vocab-size", 2000, "--output-dir", out],
        "encode": lambda out: [folder, "--vocab", sample_vocab, "--output-dir", out],
        "clean --sources": lambda out: [sources, "--eval-fraction", 0.2, "--output-dir", out],
        "clean --format parquet": lambda out: [folder, "--drop-junk", "--output-dir", out],
        "prepare": lambda out: [folder, "--output", out / "text.txt"],
    }


def signalled(stage, nth, number, arguments):
    command = [sys.executable, "-c", SELF_SIGNALLING, stage, nth, int(number), *arguments]
    return subprocess.run(list(map(str, command)), capture_output=True, text=True)


@pytest.mark.parametrize(
    ("command", "stage"),
    [(c, stage) for c, stages in WRITES_IN_EACH_STAGE.items() for stage in stages],
)
def test_after_kill_9_the_same_command_does_what_is_missing(
    cli, commands, tmp_path, tasks_run, command, stage
):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    cli(*command.split(), *commands[command](whole))
    all_tasks, expected = tasks_run.copy(), tree(whole)
    nth = random.Random(command + stage).randrange(WRITES_IN_EACH_STAGE[command][stage])
    result = signalled(stage, nth, signal.SIGKILL, [*command.split(), *commands[command](broken)])
    assert result.returncode == -signal.SIGKILL, result.stderr

    visible = {name: data for name, data in tree(broken).items() if "/." not in f"/{name}"}
    assert visible.items() <= expected.items() and not any("manifest" in name for name in visible)
    finished = sum(path.stat().st_size > 0 for path in broken.glob(".*.scratch/*.receipt"))
    tasks_run.clear()
    cli(*command.split(), *commands[command](broken))
    assert tree(broken) == expected
    assert tasks_run.total() == all_tasks.total() - finished


def test_a_piece_is_trusted_only_while_its_hash_and_recipe_match(
    cli, commands, tmp_path, tasks_run
):
    create, broken = commands["create-pretraining"], tmp_path / "broken"
    signalled("Writing eval", 0, signal.SIGKILL, ["create-pretraining", *create(broken)])
    with pytest.raises(BertDataError, match="has not finished"):
        open_dataset(broken)
    assert (
        "--random-seed"
        in cli("create-pretraining", *create(broken), "--random-seed", 1, code=1).stderr
    )
    other = shutil.copytree(broken, tmp_path / "other")

    train_ids = sorted(broken.glob(".*.scratch/*.ids"), key=lambda path: path.stat().st_size)[1]
    for path in [train_ids, *broken.glob("train-00002-*")]:
        path.write_bytes(path.read_bytes()[::-1])
    cli("create-pretraining", *create(broken))
    assert tasks_run.pop("Writing eval") and tasks_run.pop("Copying train")
    assert tasks_run == {"Finishing the store": 1, "Writing train": 1}
    for folder, options in (broken, []), (other, ["--random-seed", 1, "--overwrite"]):
        for each in folder, tmp_path / "whole":
            cli("create-pretraining", *create(each), *options)
        assert contents(folder) == contents(tmp_path / "whole")


def test_ctrl_c_stops_the_running_tasks(cli, commands, tmp_path):
    arguments = [
        "create-pretraining",
        *commands["create-pretraining"](tmp_path),
        "--dupe-factor",
        200,
    ]
    result = signalled("Writing train", 3, signal.SIGINT, arguments)
    assert result.returncode == 130 and "Traceback" not in result.stderr
    assert sorted(os.listdir(tmp_path)) == [".manifest.pending", ".manifest.scratch"]


@pytest.mark.parametrize("nth", random.Random(0).sample(range(95), 6))
def test_a_full_disk(cli, commands, tmp_path, nth):
    create, write, writes = commands["create-pretraining"], files.NewFile.write, iter(range(10**6))

    def filling_up(file, data):
        if next(writes) >= nth:
            raise OSError(28, "No space left on device")
        return write(file, data)

    with mock.patch.object(files.NewFile, "write", filling_up):
        assert "No space left" in cli("create-pretraining", *create(tmp_path / "a"), code=1).stderr
    assert not (tmp_path / "a" / "manifest.json").exists()
    for name in "ab":
        cli("create-pretraining", *create(tmp_path / name))
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


def test_too_little_space_is_reported_first_and_loses_no_work(sample_vocab, tmp_path, tasks_run):
    with (
        mock.patch("shutil.disk_usage", return_value=mock.Mock(free=10**6)),
        pytest.raises(BertDataError, match=r"need about ([\d.]+) MB.*room for 1\.0 MB") as error,
    ):
        bert_data.create_pretraining(SAMPLES, sample_vocab, tmp_path)
    assert os.listdir(tmp_path) == [".manifest.scratch"]
    with pytest.raises(BertDataError, match="has not finished"):
        open_dataset(tmp_path)
    tasks_run.clear()
    [shard] = bert_data.create_pretraining(SAMPLES, sample_vocab, tmp_path)["shards"]
    assert set(tasks_run) == {"Writing train"}
    assert f"about {shard['bytes'] * 1.01 / 1e6:.1f} MB" in str(error.value)


def test_a_second_run_is_kept_out(sample_vocab, tmp_path):
    refusals = []

    def meanwhile(stage, done, total):
        if stage == "Writing train" and not done:
            command = [
                "create-pretraining",
                *SAMPLES,
                "--vocab",
                sample_vocab,
                "--output-dir",
                tmp_path,
            ]
            command = [sys.executable, "-m", "bert_data", *command, "--overwrite"]
            refusals.append(subprocess.run(command, capture_output=True, text=True))

    bert_data.create_pretraining(SAMPLES, sample_vocab, tmp_path, progress=meanwhile)
    assert refusals[0].returncode == 1 and "another run is writing there" in refusals[0].stderr
    assert len(open_dataset(tmp_path))
