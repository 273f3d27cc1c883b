"""Helper processes change no byte, need no guard in a script, and outlive nothing."""

import gzip
import json
import os
import signal
import subprocess
import sys
from contextlib import closing
from unittest import mock

import psutil
import pyarrow
import pyarrow.parquet
import pytest
from support import SAMPLES, contents, write

from bert_data import BertDataError, create_pretraining, prepare
from bert_data.engine.helpers import Helpers

pytestmark = pytest.mark.slow

TEXTS = [
    each.replace("\n", " ", 7) for path in SAMPLES for each in path.read_text("utf-8").split("\n\n")
]
UNGUARDED = """
import multiprocessing, sys, time, bert_data

def progress(stage, done, total):
    if sys.argv[1] == "wait" and (stage, done) == ("Tokenizing", 1):
        print("busy", flush=True)
        time.sleep(60)

def create():
    bert_data.create_pretraining(*sys.argv[2:], dupe_factor=1, workers=2, progress=progress)

print("started", flush=True)
if sys.argv[1] == "daemon":
    daemon = multiprocessing.get_context("fork").Process(target=create, daemon=True)
    daemon.start()
    daemon.join()
else:
    create()
"""


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    rows = [{"text": text} for text in TEXTS * 20]
    lines = "".join(json.dumps(row) + "\n" for row in rows).encode()
    write(folder / "a.jsonl", lines * 2)
    write(folder / "b.jsonl.gz", gzip.compress(lines))
    write(folder / "c.json", json.dumps(rows))
    table = pyarrow.Table.from_pylist(rows)
    pyarrow.parquet.write_table(table, folder / "d.parquet", row_group_size=100)
    return folder


def test_the_bytes_are_the_same_with_any_number_of_helpers(corpus, sample_vocab, tmp_path):
    for workers in 1, 3:
        with mock.patch.object(Helpers, "call", autospec=True, side_effect=Helpers.call) as call:
            folder = tmp_path / str(workers)
            create_pretraining(corpus, sample_vocab, folder, dupe_factor=1, workers=workers)
        assert call.called == (workers > 1)
    assert contents(tmp_path / "1") == contents(tmp_path / "3")


def test_errors_and_warnings_come_back_from_a_helper(corpus, tmp_path, caplog):
    articles = write(tmp_path / "wiki_00", '<doc id="1" url="u" title="A">\nIt is cut off.\n')
    rows = write(tmp_path / "b.jsonl", (corpus / "a.jsonl").read_bytes() * 2 + b"null\n")
    with pytest.raises(BertDataError, match=f"b.jsonl, line {len(TEXTS) * 80 + 1}: not a JSON"):
        prepare([articles, rows], tmp_path / "out", workers=2)
    assert "ends inside a <doc> block" in caplog.text


@pytest.mark.parametrize("way", ["plain", "daemon"])
def test_a_script_needs_no_guard(corpus, sample_vocab, tmp_path, way):
    script = write(tmp_path / "script.py", UNGUARDED)
    command = [sys.executable, script, way, corpus, sample_vocab, tmp_path / "out"]
    assert subprocess.run(command, capture_output=True, check=True).stdout == b"started\n"
    assert (tmp_path / "out" / "manifest.json").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_helper_outlives_its_parent(corpus, sample_vocab, tmp_path, number):
    command = [sys.executable, "-c", UNGUARDED, "wait", corpus, sample_vocab, tmp_path]
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        assert [parent.stdout.readline() for _ in range(2)] == [b"started\n", b"busy\n"]
        helpers = parent.children()
        parent.send_signal(number)
    assert len(helpers) == 2
    _, left = psutil.wait_procs(helpers, timeout=5)
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in left)


def test_a_helper_that_dies_is_a_clear_error(corpus, tmp_path):
    def kill_helpers(stage, done, total):
        for child in psutil.Process().children():
            if stage == "Reading" and not done and "serve()" in " ".join(child.cmdline()):
                child.kill()

    with pytest.raises(BertDataError, match="a helper process ended"):
        prepare(corpus, tmp_path / "out", workers=2, progress=kill_helpers)


def test_a_helper_imports_nothing_from_the_current_folder(tmp_path, monkeypatch):
    (tmp_path / "queue.py").write_text("raise SystemExit(3)")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [each for each in sys.path if each])
    with closing(Helpers(1, "os")) as helpers:
        assert helpers.call(os.getcwd) == str(tmp_path)
