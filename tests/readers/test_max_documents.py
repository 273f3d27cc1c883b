"""--max-documents: the first documents of a source, with the rest left unread."""

import gzip
import io
import json
import os
import tarfile
import zipfile
from unittest import mock

import pytest
from support import write

import bert_data
from bert_data import BertDataError, prepare
from bert_data.config.settings import CorpusSettings, RunSettings
from bert_data.engine.job import Job
from bert_data.readers import archives, first_documents, input_files, text_files
from bert_data.readers.finding.finder import find_source
from bert_data.readers.reading import read_source

GERMAN = "Er kam am 3. Oktober bzw. am 4. Mai."
KOREAN = "비가 와서 우리는 집에 갔다."


def rows(*texts):
    return "".join(json.dumps({"text": text}) + "\n" for text in texts)


@pytest.fixture
def large(monkeypatch):
    """Any source counts as too large to hash."""
    monkeypatch.setattr(text_files, "_BYTES_WORTH_HASHING", 0)
    monkeypatch.setattr(input_files, "hash_file", None)


@pytest.mark.parametrize("wanted", [1, 2, 3, 4, 5, 6, 7])
def test_the_count_runs_across_files_and_formats(tmp_path, wanted):
    write(tmp_path / "in/1.txt", "\n\na\n\n\nb")
    write(tmp_path / "in/2.txt.gz", gzip.compress(b"c\n"))
    write(tmp_path / "in/3.jsonl", rows("d", " ", "e"))
    write(tmp_path / "in/4.csv", "text\nf\n")
    made = prepare(tmp_path / "in", tmp_path / "out", max_documents=wanted)
    assert (tmp_path / "out").read_text() == "\n\n".join("abcdef"[:wanted]) + "\n"
    assert made["statistics"]["selection"]["is_cut_short"] == (wanted < 7)
    assert made["statistics"]["passed_over"] == ({"empty_rows": 1} if wanted > 4 else {})


def test_only_documents_that_stay_count(tmp_path):
    path = write(tmp_path / "a.jsonl", rows(GERMAN, KOREAN, GERMAN, KOREAN, GERMAN, KOREAN))
    made = prepare(path, tmp_path / "out", max_documents=2, keep_language=["ko"])
    assert (tmp_path / "out").read_text() == f"{KOREAN}\n\n{KOREAN}\n"
    assert made["statistics"]["selection"]["other_languages"]["documents"] == 2


def test_rows_that_are_passed_over_do_not_count(read):
    texts = ["<p>a</p>", "<br>", "<p>b</p>", "<b>c</b>", "d"]
    content = "".join(json.dumps({"text": it, "n": n}) + "\n" for n, it in enumerate(texts))
    assert read("a.jsonl", content, where=["n > 0"], strip_html=True, max_documents=2) == "b||c|"


def test_the_rest_is_not_read(tmp_path, read):
    write(tmp_path / "in/1.jsonl", rows("a", "b") + "broken\n")
    write(tmp_path / "in/2.jsonl.gz", b"broken")
    assert read("in", max_documents=2) == "a||b|"
    with pytest.raises(BertDataError, match="line 3"):
        read("in", max_documents=3)


def test_a_text_key_may_be_in_later_rows_only(read, caplog):
    content = rows("a") + '{"title": "b", "text": "c"}\n'
    assert read("a.jsonl", content, text_key=["title", "text"], max_documents=1) == "a|"
    assert "none of the rows that were read has 'title'" in caplog.text


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz"])
def test_an_archive_is_unpacked_only_as_far_as_needed(tmp_path, monkeypatch, read, large, name):
    members = {"1.txt": b"a", "2.txt": b"b", "3.txt": b"c\n\n" * 100, "4.txt": b"d", "5.txt": b"e"}
    if name.endswith("zip"):
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            for member, content in members.items():
                archive.writestr(member, content)
    else:
        with tarfile.open(tmp_path / name, "w:gz") as archive:
            for member, content in members.items():
                entry = tarfile.TarInfo(member)
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
    unpacking = mock.Mock(wraps=archives.unpacked)
    monkeypatch.setattr(archives, "unpacked", unpacking)
    monkeypatch.setattr(first_documents, "_FIRST_BATCH_BYTES", 10)
    assert read(name, max_documents=4) == "a||b||c||c|"
    assert [call.args[0].name for call in unpacking.call_args_list] == ["1.txt", "2.txt"]
    assert read(name, max_documents=1000).endswith("c||d||e|")


def test_a_large_file_is_not_hashed_and_a_change_is_still_seen(cli, tmp_path, large):
    path = write(tmp_path / "a.txt", "a\n\nb\n")
    command = "prepare", path, "--output", tmp_path / "out", "--max-documents", 1
    cli(*command)
    assert "is up to date" in cli(*command).stderr
    manifest = tmp_path / ".out.manifest.json"
    ours = manifest.read_text()
    manifest.write_text(json.dumps(json.loads(ours) | {"bert_data_version": "9.0.0"}))
    assert "written by release 9.0.0" in cli(*command).stderr
    manifest.write_text(ours)

    before = path.stat()
    write(path, "c\n\nb\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "a.txt changed" in cli(*command, code=1).stderr


def test_a_large_file_that_changes_during_the_run_stops_it(tmp_path, large):
    path = write(tmp_path / "a.txt", "a\n\nb\n")
    source = find_source([path], CorpusSettings(max_documents=1)).fingerprinted(RunSettings())
    write(path, "changed\n\nb\n")
    job = Job(tmp_path, 1, None)
    with pytest.raises(BertDataError, match=r"a\.txt.*changed"), read_source(job, source):
        pass


def test_standard_input_and_a_url(cli, tmp_path, web):
    write(web.folder / "a.txt", "a\n\nb\n")
    for number, name in enumerate(["-", f"http://127.0.0.1:{web.server_port}/a.txt"]):
        output = tmp_path / f"{number}"
        cli("prepare", name, "--output", output, "--max-documents", 1, input="a\n\nb\n")
        assert output.read_text() == "a\n"


def test_each_source_has_its_own_count(tmp_path, sample_vocab):
    paths = [write(tmp_path / f"{name}.jsonl", rows(*["the\nend"] * 5)) for name in "ab"]
    sources = [{"name": path.stem, "inputs": [str(path)]} for path in paths]
    sources[1]["max_documents"] = 3
    options = {"sources": sources, "max_documents": 2, "verbatim": True}
    made = bert_data.encode(None, sample_vocab, tmp_path / "store", **options)
    assert made["statistics"]["documents"] == 5
