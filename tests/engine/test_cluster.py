"""A real Dask scheduler and worker processes, on the loopback address only."""

import gzip
import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import ENGLISH, ROOT, SAMPLES, contents, shard_bytes, tree, write

import bert_data
from bert_data import BertDataError
from bert_data.engine import tasks

pytestmark = pytest.mark.slow

# With no explicit address, Dask looks up the route to a public one. This makes any such slip fatal.
LOOPBACK_ONLY = """
import os, sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.bind") and isinstance(arguments[1], tuple):
        if arguments[1][0] != "127.0.0.1":
            print("refused", event, arguments[1], file=sys.stderr, flush=True)
            os._exit(9)
import urllib3  # Probes for IPv6 on import, by binding to ::1.
sys.addaudithook(refuse)
from dask.__main__ import main
main()
"""
LOCAL = [
    "--protocol",
    "tcp",
    "--host",
    "127.0.0.1",
    "--dashboard-address",
    "127.0.0.1:0",
    "--no-dashboard",
]


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes = folder, []

    def start(self, *arguments):
        command = [sys.executable, "-c", LOOPBACK_ONLY, *map(str, arguments), *LOCAL]
        self.processes.append(subprocess.Popen(command, cwd=self.folder))
        return self.processes[-1]

    def start_worker(self):
        return self.start(
            "worker", self.address, "--nthreads", 1, "--no-nanny", "--local-directory", self.folder
        )

    def wait_for(self, condition):
        for _ in range(1200):
            if condition():
                return
            assert self.processes[0].poll() is None and self.processes[-1].poll() is None
            time.sleep(0.05)
        pytest.fail("the cluster did not start")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    from distributed import Client

    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    try:
        announced = cluster.folder / "scheduler.json"
        cluster.start("scheduler", "--port", 0, "--scheduler-file", announced)
        cluster.wait_for(lambda: announced.exists() and announced.read_text().endswith("}"))
        cluster.address = json.loads(announced.read_text())["address"]
        cluster.workers = [cluster.start_worker() for _ in range(2)]
        with Client(cluster.address, set_as_default=False) as client:
            cluster.wait_for(lambda: len(client.nthreads()) == 2)
        yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    """By a relative path, which means nothing where the workers are."""
    monkeypatch.chdir(tmp_path)
    text = b"\n".join(path.read_bytes() for path in SAMPLES * 9)
    write(tmp_path / "text" / "a.txt", text)
    write(tmp_path / "text" / "b.gz", gzip.compress(text))
    write(tmp_path / "rows.jsonl", (json.dumps({"text": text.decode()[:9999]}) + "\n") * 99)
    return "text"


def test_workers_need_neither_the_tokenizers_files_nor_the_hub(cluster, corpus, tokenizer_files):
    for name in "xlmr", "numbers":
        bert_data.create_pretraining(corpus, tokenizer_files[name], f"local-{name}", dupe_factor=1)
        path = write(Path(name, "tokenizer.json"), tokenizer_files[name].read_bytes())
        options = {"scheduler": cluster.address, "dupe_factor": 1}
        options["progress"] = lambda *_, path=path: path.unlink(missing_ok=True)
        bert_data.create_pretraining(corpus, path, f"remote-{name}", **options)
        assert shard_bytes(f"remote-{name}") == shard_bytes(f"local-{name}")


def test_each_command_writes_the_bytes_of_a_local_run(cli, cluster, corpus, sample_vocab):
    rows = ({"n": n, "text": f"It was day {n}. Thanks for reading."} for n in range(20_000))
    write(Path("sentences.jsonl"), "\n".join(map(json.dumps, rows)))
    for name, options in ("local", []), ("remote", ["--scheduler", cluster.address]):
        cli("prepare", corpus, "--input-format", "paragraphs", "--output", f"{name}/text", *options)
        cli("build-vocab", corpus, "--vocab-size", 2000, "--output-dir", name, *options)
        shards = [
            "--vocab",
            name,
            "--output-dir",
            name,
            "--masking",
            "span",
            "--eval-fraction",
            0.2,
        ]
        cli(
            "encode",
            corpus,
            "rows.jsonl",
            "--vocab",
            name,
            "--output-dir",
            f"{name}-store",
            *options,
        )
        cli("create-pretraining", f"{name}-store", "--output-dir", f"{name}-stored", *options)
        cli("create-pretraining", corpus, "-", *shards, *options, input=ENGLISH.read_bytes())
        for format in "jsonl", "parquet":
            cleaning = ["--drop-boilerplate", 9, "--eval-fraction", 0.2, "--format", format]
            cleaned = ["--output-dir", f"{name}-cleaned/{format}", *cleaning, *options]
            cli("clean", "-", "sentences.jsonl", *cleaned, input=ENGLISH.read_bytes())
        encoded = ["--vocab", name, "--output-dir", f"{name}-cleaned/store", *options]
        cli("encode", "local-cleaned/parquet", *encoded)
    assert contents("remote") == contents("local")
    assert tree("remote-cleaned") == tree("local-cleaned")
    assert contents("remote-store") == contents("local-store")
    assert shard_bytes("remote-stored") == shard_bytes("local-stored")


def test_cleaning_and_mixing_write_the_bytes_of_a_local_run(cluster, corpus, sample_vocab):
    sources = [
        {"name": "text", "inputs": corpus, "repeat": 1.5},
        {"name": "news", "inputs": ROOT / "sample_corpus" / "news_en.jsonl", "text_key": "body"},
    ]
    options = {
        "drop_near_duplicates": True,
        "drop_junk": True,
        "drop_boilerplate": 4,
        "min_document_tokens": 5,
        "exclude": write(Path("test.txt"), ENGLISH.read_bytes()[:500]),
        "eval_fraction": 0.2,
        "mix_exponent": 0.5,
    }
    for name, scheduler in ("local", None), ("remote", cluster.address):
        bert_data.create_pretraining(
            None, sample_vocab, name, sources=sources, scheduler=scheduler, **options
        )
    assert contents("remote") == contents("local") and Path("remote/dropped.jsonl").read_bytes()


def test_large_input_is_hashed_by_the_workers_if_there_are_any(cluster, corpus, monkeypatch):
    local = bert_data.prepare(corpus, "local.txt")
    monkeypatch.setattr("bert_data.readers.text_files._BYTES_WORTH_A_CLUSTER", 0)
    with monkeypatch.context() as patch:
        patch.delattr("bert_data.readers.input_files.hash_file")
        remote = bert_data.prepare(corpus, "remote.txt", scheduler=cluster.address)
    assert remote["inputs"] == local["inputs"]
    assert bert_data.prepare(corpus, "remote.txt", scheduler="tcp://127.0.0.1:1") == remote


def test_errors_and_warnings_come_back(cli, cluster, corpus, tmp_path):
    write(tmp_path / "text" / "c.gz", gzip.compress(b"fine\n\xff\n"))
    options = ["--output", "out/text", "--scheduler", cluster.address]
    assert "text/c.gz, line 2: not valid UTF-8" in cli("prepare", corpus, *options, code=1).stderr
    assert (
        "looks like UTF-8" in cli("prepare", SAMPLES[1], *options, "--encoding", "latin-1").stderr
    )


def test_a_worker_killed_in_mid_run(cluster, corpus, sample_vocab):
    def kill_one(stage, done, total):
        if (stage, done) == ("Writing train", 3):
            cluster.workers[0].kill()

    options = {"num_shards": 40, "dupe_factor": 60}
    bert_data.create_pretraining(corpus, sample_vocab, "local", **options)
    options |= {"scheduler": cluster.address, "progress": kill_one}
    bert_data.create_pretraining(corpus, sample_vocab, "remote", **options)
    assert cluster.workers[0].wait() == -9
    assert contents("remote") == contents("local")


def test_a_worker_of_another_release_is_refused(cluster, corpus, monkeypatch):
    monkeypatch.setattr(tasks, "VERSION", "0.0")
    with pytest.raises(BertDataError, match="same environment"):
        bert_data.prepare(corpus, "out.txt", scheduler=cluster.address)


def test_a_scheduler_without_dask_names_the_extra(cli, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "distributed", None)
    options = ["--output", tmp_path / "text", "--scheduler", "tcp://127.0.0.1:1"]
    message = cli("prepare", *SAMPLES, *options, code=1).stderr
    assert "--scheduler: this needs distributed" in message and "[dask] extra" in message
