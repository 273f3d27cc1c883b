"""Archives, and compressed and remote files of the less usual kinds."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
from compression import zstd

import pytest
from support import write

from bert_data import BertDataError, open_dataset, prepare

MEMBERS = {
    "b/two.csv": b"text\nSnow fell. We left.\n",
    "a.txt": b"Rain fell.\n",
    "c.txt.gz": gzip.compress(b"Hail fell.\n"),
    "__MACOSX/._a.txt": b"\0\0",
}
EXPECTED = "Rain fell.\n\nSnow fell.\nWe left.\n\nHail fell.\n"


@pytest.fixture
def read(tmp_path):
    def run(path):
        prepare(path, tmp_path / "out", overwrite=True)
        return (tmp_path / "out").read_text()

    return run


def as_zip():
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.mkdir("b")
        for name, content in MEMBERS.items():
            archive.writestr(name, content)
    return data.getvalue()


def as_tar(mode="w"):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode=mode) as archive:
        for name, content in MEMBERS.items():
            member = tarfile.TarInfo(f"./{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


ARCHIVES = {
    "a.ZIP": as_zip(),
    "a.tar": as_tar(),
    "a.tar.gz": as_tar("w:gz"),
    "a.tgz": as_tar("w:gz"),
}


@pytest.mark.parametrize("name", ARCHIVES)
def test_an_archive_is_read_as_its_folder(cli, read, web, sample_vocab, tmp_path, name):
    for member, content in MEMBERS.items():
        write(tmp_path / "folder" / member, content)
    path = write(web.folder / name, ARCHIVES[name])
    assert read(tmp_path / "folder") == read(f"{web.url}/{name}") == read(path) == EXPECTED
    assert "is up to date" in cli("prepare", path, "--output", tmp_path / "out").stderr
    tokenize = ["tokenize", "--vocab", sample_vocab]
    assert cli(*tokenize, path).stdout == cli(*tokenize, tmp_path / "folder").stdout


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.zip", as_zip()[:-30]),
        ("a.tar", as_tar()[:1024]),
        ("a.tar", as_tar() * 2),
        ("a.tar.gz", as_tar("w:gz")[:-30]),
        ("a.xz", lzma.compress(b"Rain.\n") + b"what follows is no stream"),
        ("a.xz", lzma.compress(b"Rain.\n")[:-5]),
        ("a.bz2", bz2.compress(b"Rain.\n") + b"what follows is no stream"),
    ],
    ids=range(7),
)
def test_no_part_of_an_archive_is_lost_in_silence(read, tmp_path, name, content):
    with pytest.raises(BertDataError, match=f"{name}: the archive is cut off or damaged"):
        read(write(tmp_path / name, content))


@pytest.mark.parametrize(("suffix", "module"), [("xz", lzma), ("bz2", bz2), ("gz", gzip)])
def test_streams_with_padding_between_them(read, tmp_path, suffix, module):
    first, second = "Rain fell.\n" * 300_000, "We left.\n"
    packed = module.compress(first.encode()) + bytes(4) + module.compress(second.encode())
    assert read(write(tmp_path / f"a.{suffix}", packed + bytes(8))) == first + second


def test_zstd_with_a_long_window(read, tmp_path):
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    packed = compressor.compress(b"Rain fell.\n") + compressor.flush()
    assert read(write(tmp_path / "a.zst", packed)) == "Rain fell.\n"


def test_urls_with_a_query_or_within_a_zip(read, web, tmp_path, monkeypatch):
    write(web.folder / "a.csv.gz", gzip.compress(b"text\nRain fell.\n"))
    assert read(f"{web.url}/a.csv.gz?download=true") == "Rain fell.\n"
    monkeypatch.chdir(write(tmp_path / "corpus.zip", as_zip()).parent)
    assert read("zip://a.txt::corpus.zip") == read("zip://*.txt::corpus.zip") == "Rain fell.\n"
    assert read("zip://c.txt.gz::corpus.zip") == "Hail fell.\n"


def test_the_index_of_a_web_folder_is_not_the_corpus(read, web):
    write(web.folder / "texts" / "a.txt", "Rain fell.\n")
    for path in "texts", "texts/":
        with pytest.raises(BertDataError, match="if it lists a folder, name the files"):
            read(f"{web.url}/{path}")
    assert read(f"{web.url}/texts/*.txt") == "Rain fell.\n"


def test_tfrecords_compressed_with_zlib(tf, cli, sample_shards, tmp_path):
    [plain, *_] = sorted(sample_shards.glob("train-*"))
    with tf.io.TFRecordWriter(str(tmp_path / "shard"), "ZLIB") as writer:
        for record in tf.data.TFRecordDataset(str(plain)):
            writer.write(record.numpy())
    ours, expected = open_dataset(tmp_path / "shard"), open_dataset(plain)
    assert list(ours) == list(expected) and list(ours[::-50]) == list(expected[::-50])
    assert sum(len(batch["input_ids"]) for batch in ours.to_tensorflow()) == len(expected)
    cli("validate", tmp_path / "shard")


def build_archive(suffix, members):
    data = io.BytesIO()
    if suffix == "zip":
        with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members.items():
                archive.writestr(name, content)
    else:
        with tarfile.open(fileobj=data, mode="w:gz", format=tarfile.GNU_FORMAT) as archive:
            for name, content in members.items():
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


@pytest.mark.parametrize("suffix", ["zip", "tgz"])
@pytest.mark.parametrize("inner_name", ARCHIVES)
def test_prepare_on_nested_archive_reads_its_members(read, web, tmp_path, suffix, inner_name):
    members = {inner_name: ARCHIVES[inner_name], "z.txt": b"Last.\n", "__MACOSX/._a.zip": b"\0"}
    path = write(web.folder / f"outer.{suffix}", build_archive(suffix, members))

    assert read(path) == read(f"{web.url}/{path.name}") == f"{EXPECTED}\nLast.\n"
    manifest = prepare(path, tmp_path / "first", max_documents=1)
    assert (tmp_path / "first").read_text() == "Rain fell.\n"
    assert manifest["inputs"][0]["path"] == f"{path}/{inner_name}/a.txt"


def test_prepare_on_damaged_nested_archive_raises_naming_it(read, tmp_path):
    path = write(tmp_path / "a.zip", build_archive("zip", {"b.zip": as_zip()[:-30]}))

    with pytest.raises(BertDataError, match=r"a.zip/b.zip: the archive is cut off"):
        read(path)


def test_prepare_on_too_deep_nesting_raises_naming_the_limit(read, tmp_path):
    content = as_zip()
    for _ in range(8):
        content = build_archive("zip", {"a.zip": content})

    with pytest.raises(BertDataError, match="nested more than 8 deep; unpack them"):
        read(write(tmp_path / "a.zip", content))


@pytest.mark.parametrize("suffix", ["zip", "tgz"])
@pytest.mark.parametrize(
    ("name", "encoding"),
    [("뉴스/기사.txt", "cp949"), ("表示.txt", "shift_jis"), ("기사.txt", "utf-8")],
)
def test_prepare_on_undeclared_member_names_decodes_by_encoding(tmp_path, suffix, name, encoding):
    raw_name = name.encode(encoding)
    if suffix == "zip":  # zipfile would flag a name that is not ASCII as UTF-8.
        placeholder = "x" * len(raw_name)
        content = build_archive("zip", {placeholder: b"Rain."})
        content = content.replace(placeholder.encode(), raw_name)
    else:
        content = build_archive("tgz", {raw_name.decode(errors="surrogateescape"): b"Rain."})
    path = write(tmp_path / f"a.{suffix}", content)

    manifest = prepare(path, tmp_path / "out", encoding=encoding)

    assert (tmp_path / "out").read_text() == "Rain.\n"
    assert manifest["inputs"][0]["path"] == f"{path}/{name}"
