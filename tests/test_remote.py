"""Inputs and outputs at URLs, against real servers."""

import gzip
import json
import os
import shutil
from itertools import cycle, repeat

import aiohttp
import fsspec
import pytest
from fsspec.implementations.http import HTTPFileSystem
from servers import RATE_LIMITED
from support import ENGLISH, KOREAN, SAMPLES, contents, shard_bytes, tree, write

from bert_data import BertDataError, clean, create_pretraining, encode, open_dataset, prepare
from bert_data.io import remote

pytestmark = pytest.mark.slow

OLD, NEW = b"Rain fell.\nWe left.\n", b"Snow fell.\nWe left.\n"


def put_on_the_web(web, text, time):
    os.utime(write(web.folder / "a.txt", text), (time, time))
    return f"{web.url}/a.txt"


def test_a_changed_page_is_a_changed_input(cli, web, tmp_path):
    command = ["prepare", put_on_the_web(web, OLD, 10**9), "--output", tmp_path / "out"]
    cli(*command)
    assert "is up to date" in cli(*command).stderr
    put_on_the_web(web, NEW, 10**9 + 5)
    assert "a.txt changed" in cli(*command, code=1).stderr


def test_a_page_with_no_tag_or_time_is_read_again_like_a_pipe(web, tmp_path):
    web.sends_time = False
    for text in OLD, NEW:
        manifest = prepare(put_on_the_web(web, text, 10**9), tmp_path / "out")
        assert (tmp_path / "out").read_bytes() == text
        assert manifest["inputs"][0]["fingerprint"] is None


def test_a_large_page_needs_no_ranges(web, tmp_path):
    prepare(put_on_the_web(web, OLD * 400_000, 10**9), tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == OLD * 400_000


@pytest.fixture
def short_time_outs(monkeypatch):
    """Ours for a stall, and the one that aiohttp would set for a whole download."""
    monkeypatch.setattr(remote, "_STALL_SECONDS", 2, raising=False)
    monkeypatch.setattr(aiohttp.client, "DEFAULT_TIMEOUT", aiohttp.ClientTimeout(total=1))
    HTTPFileSystem.clear_instance_cache()
    yield
    HTTPFileSystem.clear_instance_cache()


def test_a_slow_download_times_out_only_if_it_stalls(short_time_outs, web, tmp_path):
    url = put_on_the_web(web, OLD * 100, 10**9)
    web.pauses = [0.1] * 25
    prepare(url, tmp_path / "slow")
    assert (tmp_path / "slow").read_bytes() == OLD * 100
    web.pauses = [0, 60]
    with pytest.raises(BertDataError, match="the server stopped sending"):
        prepare(url, tmp_path / "stalled")


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("a.txt", gzip.compress(OLD) + gzip.compress(NEW)),
        ("a.txt.gz", gzip.compress(OLD) + gzip.compress(NEW)),
        ("a.txt.gz", gzip.compress(gzip.compress(OLD + NEW))),
    ],
    ids=["plain name", "its own compression", "compressed again"],
)
def test_a_file_served_with_a_content_encoding_is_read_whole(web, tmp_path, name, body):
    web.content_encoding = "gzip"
    write(web.folder / name, body)
    prepare(f"{web.url}/{name}", tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == OLD + NEW
    write(web.folder / name, body[:-12])
    with pytest.raises(BertDataError, match="ended before the end-of-stream"):
        prepare(f"{web.url}/{name}", tmp_path / "cut")
    web.content_encoding = "compress"
    with pytest.raises(BertDataError, match="Content-Encoding: compress"):
        prepare(f"{web.url}/{name}", tmp_path / "other")


def test_a_tar_served_with_a_content_encoding_is_still_an_archive(web, tmp_path):
    web.content_encoding = "gzip"
    shutil.make_archive(web.folder / "a", "gztar", write(tmp_path / "in/a.txt", OLD).parent)
    prepare(f"{web.url}/a.tar.gz", tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == OLD


@pytest.mark.peers
def test_an_object_that_gcs_would_unpack_is_not_cut_short(gcs, tmp_path):
    gcs.objects = {"a.txt": (OLD, None), "b.txt": (gzip.compress(OLD * 1000), "gzip")}
    prepare("gs://bucket/a.txt", tmp_path / "a")
    assert (tmp_path / "a").read_bytes() == OLD
    with pytest.raises(BertDataError, match=r"b\.txt: is stored with Content-Encoding: gzip"):
        prepare("gs://bucket/b.txt", tmp_path / "b")


def test_the_keys_that_stand_for_folders_are_not_files(s3, tmp_path):
    for marker in "text/", "text/d/", "text/empty/", "text/d_$folder$":
        s3.put(marker, b"")
    s3.put("text/d/a.txt", OLD)
    for spelling in "text", "text/", "text/*", "text/**", "text/d/", "text/d/*":
        manifest = prepare(f"{s3.root}/{spelling}", tmp_path / "out", overwrite=True)
        assert [each["path"] for each in manifest["inputs"]] == [f"{s3.root}/text/d/a.txt"]
        assert not manifest["skipped_files"]


def test_in_a_bucket_too_only_a_manifest_makes_a_file_ours(cli, s3, sample_vocab):
    s3.put("data/train-00000-of-00001.tfrecord", ENGLISH.read_bytes())
    create = ["create-pretraining", f"{s3.root}/data", "--vocab", sample_vocab, "--output-dir"]
    assert "is an input" in cli(*create, f"{s3.root}/data", "--overwrite", code=1).stderr
    cli(*create, f"{s3.root}/data/out")
    assert "is up to date" in cli(*create, f"{s3.root}/data/out").stderr


def test_an_object_is_known_by_its_tag_however_it_is_named(cli, s3, tmp_path):
    s3.put("text/a.txt", OLD)
    output = ["--output", tmp_path / "out"]
    cli("prepare", f"{s3.root}/text", *output)
    s3.put("text/a.txt", OLD)
    for spelling in "text/a.txt", "text/*.txt", "text/":
        assert "is up to date" in cli("prepare", f"{s3.root}/{spelling}", *output).stderr
    s3.put("text/a.txt", NEW)
    assert "a.txt changed" in cli("prepare", f"{s3.root}/text", *output, code=1).stderr
    s3.put("text/a.txt", OLD)
    s3.put("text/b.txt", NEW)
    assert "b.txt is new" in cli("prepare", f"{s3.root}/text", *output, code=1).stderr


def test_an_object_replaced_during_the_run_stops_it(s3, tmp_path):
    s3.put("a.txt", OLD)
    with pytest.raises(BertDataError, match="changed while it was read"):
        prepare(f"{s3.root}/a.txt", tmp_path / "out", progress=lambda *_: s3.put("a.txt", NEW))


@pytest.mark.parametrize("place", ["web", "object", "folder"])
def test_a_released_folder_keeps_its_remote_input(cli, web, s3, tmp_path, place):
    s3.put("text/a.txt", OLD)
    url = put_on_the_web(web, OLD, 10**9) if place == "web" else f"{s3.root}/text/a.txt"
    manifest = prepare(url, tmp_path / "out")
    system, path = fsspec.url_to_fs(url, skip_instance_cache=True)
    if place == "folder":
        system.find(os.path.dirname(path))
    manifest["inputs"][0]["fingerprint"] = system.ukey(path)  # As release 0.1.0 took it.
    manifest |= {"bert_data_version": "0.1.0", "format_version": 1}
    write(tmp_path / ".out.manifest.json", json.dumps(manifest))
    notes = cli("prepare", url, "--output", tmp_path / "out").stderr
    assert "was written by release 0.1.0" in notes
    assert json.loads((tmp_path / ".out.manifest.json").read_text()) == manifest


def test_a_mistyped_bucket_is_not_created(cli, s3, sample_vocab):
    before = s3.client.list_buckets()["Buckets"]
    paths = [f"--input_file={ENGLISH}", f"--vocab_file={sample_vocab}"]
    for command in (
        ["create-pretraining", ENGLISH, "--vocab", sample_vocab, "--output-dir", "s3://typo/out"],
        ["prepare", ENGLISH, "--output", "s3://typo/out.txt"],
        ["clean", ENGLISH, "--output-dir", "s3://typo/out"],
        ["compat", *paths, "--output_file=s3://typo/out"],
    ):
        assert "there is no bucket 'typo'" in cli(*command, code=1).stderr
    assert s3.client.list_buckets()["Buckets"] == before and os.listdir() == []


def test_a_failing_server_is_one_line_that_gives_the_cause(cli, web, s3, sample_vocab, tmp_path):
    web.failure, s3.denies = 503, True
    for url, cause in (f"{web.url}/a", "503"), (f"{s3.root}/a", "Forbidden"), ("s3://a b/c", "a b"):
        for command in (
            ["prepare", url, "--output", tmp_path / "out"],
            ["prepare", ENGLISH, "--output", url],
            ["tokenize", ENGLISH, "--vocab", url],
            ["create-pretraining", ENGLISH, "--vocab", sample_vocab, "--output-dir", url],
            ["validate", url],
            ["run", url],
        ):
            error = cli(*command, code=1).stderr.splitlines()[-1]
            assert "the storage failed" in error and cause in error


def test_a_run_on_s3_writes_and_mends_the_local_bytes(cli, s3, sample_shards, sample_vocab):
    name = "train-00001-of-00003.tfrecord"
    for _ in range(2):
        create_pretraining(SAMPLES, sample_vocab, f"{s3.root}/out", num_shards=3)
        cli("validate", f"{s3.root}/out")
        stored = s3.client.get_object(Bucket=s3.bucket, Key=f"out/{name}")["Body"].read()
        assert stored == shard_bytes(sample_shards)[name]
        s3.put(f"out/{name}", b"damaged")


@pytest.mark.parametrize("format", ["jsonl", "parquet"])
def test_cleaned_text_goes_to_s3_and_is_read_from_there(cli, s3, sample_vocab, tmp_path, format):
    s3.put("ko.txt", KOREAN.read_bytes())
    sources = [{"name": "en", "inputs": ENGLISH}, {"name": "ko", "inputs": f"{s3.root}/ko.txt"}]
    for name, folder in ("local", tmp_path / "local"), ("remote", f"{s3.root}/out"):
        clean(None, folder, sources=sources, format=format, eval_fraction=0.3)
        cli("validate", folder)
        encode(folder, sample_vocab, tmp_path / f"{name}-store")
        prepare(f"{folder}/ko", tmp_path / f"{name}-store/ko.txt")
    for name, content in tree(tmp_path / "local").items():
        assert s3.client.get_object(Bucket=s3.bucket, Key=f"out/{name}")["Body"].read() == content
    for pattern in "*.npy", "*.bin", "ko.txt":
        assert contents(tmp_path / "local-store", pattern) == contents(
            tmp_path / "remote-store", pattern
        )


@pytest.mark.parametrize(("format", "passes"), [("tfrecord", 300), ("parquet", 900)])
def test_random_access_fetches_a_small_part_of_a_shard(s3, sample_vocab, tmp_path, format, passes):
    """Both shards are about 15 MB."""
    options = {"dupe_factor": passes, "num_shards": 1, "format": format}
    create_pretraining(KOREAN, sample_vocab, tmp_path / "local", **options)
    [shard] = create_pretraining(KOREAN, sample_vocab, f"{s3.root}/out", **options)["shards"]
    local, remote = open_dataset(tmp_path / "local"), open_dataset(f"{s3.root}/out")
    s3.bytes_sent = 0
    for index in 0, len(local) // 2, len(local) // 2 + 17, -1:
        assert remote[index] == local[index]
    assert s3.bytes_sent < shard["bytes"] / 5
    assert list(remote[::301]) == list(local[::301])


def test_web_url_when_rate_limited_is_retried_a_bounded_number_of_times(web, tmp_path):
    write(web.folder / "a.txt", "One sentence.\n")
    web.errors = cycle([RATE_LIMITED, None])
    prepare(f"{web.url}/a.txt", tmp_path / "text")
    assert (tmp_path / "text").read_text().strip() == "One sentence."

    web.errors = repeat(RATE_LIMITED)
    with pytest.raises(BertDataError, match="429"):
        prepare(f"{web.url}/a.txt", tmp_path / "other")
