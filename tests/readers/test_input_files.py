"""However a corpus is saved, it gives the same shards or an error that says what to do."""

import gzip
import os
import subprocess
import sys
import threading
import unicodedata

import fsspec
import pytest
from support import COMMAND, ENGLISH, KOREAN, load_all, shard_bytes, write

from bert_data import BertDataError, FullTokenizer, build_vocab, create_pretraining
from bert_data.readers import chunks, decoding
from bert_data.readers.compression import compressing

pytestmark = pytest.mark.slow

TEXT = ENGLISH.read_text("utf-8") + "\n" + KOREAN.read_text("utf-8")
DOCUMENTS = TEXT.split("\n\n")


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """So that line ends and characters fall across every kind of cut."""
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 1001)
    monkeypatch.setattr(chunks, "_SMALLEST_CHUNK", 3000)
    monkeypatch.setattr(chunks, "_WINDOW_BYTES", 7)


@pytest.fixture
def shards_of(tmp_path, sample_vocab):
    def create(inputs, **options):
        options |= {"num_shards": 3, "overwrite": True}
        create_pretraining(inputs, sample_vocab, tmp_path / "out", **options)
        return shard_bytes(tmp_path / "out")

    return create


@pytest.fixture
def clean(sample_shards):
    return shard_bytes(sample_shards)


def compressed(path, data):
    with open(write(path, b""), "wb") as file, compressing(file, str(path)) as writer:
        writer.write(data)
    return path


WAYS_TO_SAVE = {
    "crlf": TEXT.replace("\n", "\r\n"),
    "lone cr": TEXT.replace("\n", "\r"),
    "mixed ends": "".join(x + ["\r\n", "\r"][n % 2] for n, x in enumerate(TEXT.splitlines())),
    "bom": "\ufeff" + TEXT,
    "files with a bom, joined": "".join(f"\ufeff\n{document}\n" for document in DOCUMENTS),
    "no last line end": TEXT.rstrip(),
    "runs of blank lines": "\n\n" + TEXT.replace("\n\n", "\n\n\n\n") + "\n\n",
    "separators of spaces": TEXT.replace("\n\n", "\n \t\u3000\xa0\n"),
    "trailing spaces": TEXT.replace("\n", "  \n"),
    "tabs": TEXT.replace(" ", "\t"),
    "decomposed": unicodedata.normalize("NFD", TEXT),
}


@pytest.mark.parametrize("way", WAYS_TO_SAVE)
@pytest.mark.parametrize("suffix", ["txt", "gz"])
def test_ways_to_save_text(shards_of, clean, tmp_path, caplog, way, suffix):
    save = compressed if suffix == "gz" else write
    assert shards_of(save(tmp_path / f"text.{suffix}", WAYS_TO_SAVE[way].encode())) == clean
    assert not caplog.text


def test_no_nfc_leaves_decomposed_text_unknown(shards_of, tmp_path, caplog):
    shards_of(write(tmp_path / "text", WAYS_TO_SAVE["decomposed"]), nfc=False, max_unk_rate=1)
    assert "decomposed (NFD)" in caplog.text


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst", "GZ", "ZST"])
def test_archives(shards_of, clean, tmp_path, suffix):
    path = compressed(tmp_path / f"text.{suffix}", TEXT.encode())
    assert shards_of(path) == clean
    with pytest.raises(BertDataError, match=r"not text; give its name the suffix"):
        shards_of(write(tmp_path / "renamed.txt", path.read_bytes()))
    for damaged in path.read_bytes()[:-5], TEXT.encode():
        with pytest.raises(
            BertDataError, match=f"text.{suffix}: the archive is cut off or damaged"
        ):
            shards_of(write(path, damaged))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "cp949", "latin-1"])
def test_other_encodings(shards_of, tmp_path, encoding):
    text = TEXT.encode(encoding, "ignore").decode(encoding)
    path = write(tmp_path / "other.txt", text.encode(encoding))
    line = 1 if "16" in encoding else [x.isascii() for x in text.split("\n")].index(False) + 1
    with pytest.raises(BertDataError, match=f"other.txt, line {line}: .*--encoding"):
        shards_of(path)
    if encoding == "utf-16-be":
        with pytest.raises(BertDataError, match="byte order"):
            shards_of(path, encoding="utf-16-le")
    assert shards_of(path, encoding=encoding) == shards_of(write(tmp_path / "utf8.txt", text))


def test_a_wrong_encoding_that_cannot_fail_warns(shards_of, tmp_path, caplog, monkeypatch):
    monkeypatch.undo()
    shards_of(KOREAN, encoding="latin-1", max_unk_rate=1)
    assert "looks like UTF-8" in caplog.text
    path = write(tmp_path / "cp949.txt", KOREAN.read_text("utf-8").encode("cp949", "ignore"))
    shards_of(path, encoding_errors="ignore", max_unk_rate=1)
    assert "much of it is not valid UTF-8" in caplog.text


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_one_bad_byte(shards_of, clean, tmp_path, newline):
    rows = TEXT.encode().split(b"\n")
    rows[500] += b"\xff"
    path = write(tmp_path / "text.txt", newline.join(rows))
    with pytest.raises(BertDataError, match=r"text\.txt, line 501: .*--encoding-errors"):
        shards_of(path)
    assert shards_of(path, encoding_errors="ignore") == clean
    assert shards_of(path, encoding_errors="replace") == clean


def test_folders_globs_and_awkward_names(shards_of, clean, tmp_path):
    folder = tmp_path / "말뭉치 [v1], final"
    for number, document in reversed(list(enumerate(DOCUMENTS))):
        path = folder / f"part {number // 10}" / f"[{number:02d}],글.txt"
        compressed(path.with_suffix(".gz"), document.encode()) if number % 3 else write(
            path, document
        )
    for hidden in ".DS_Store", ".git/HEAD", "part 1/._글.txt", "Thumbs.db":
        write(folder / hidden, b"\0\xff")
    (folder / "part 0" / "back up").symlink_to(folder)
    assert shards_of(folder) == clean
    (folder / "part 0" / "back up").unlink()
    assert shards_of(folder / "**") == shards_of(folder / "*" / "*글*") == clean
    assert shards_of(sorted(folder.glob("*/[[]*"))) == clean


def test_ten_thousand_small_files(shards_of, tmp_path):
    documents = [f"the {n}\nand {n}" for n in range(10_000)]
    for number, document in enumerate(documents):
        write(tmp_path / "many" / f"{number:05d}", document)
    whole = write(tmp_path / "whole", "\n\n".join(documents))
    assert shards_of(tmp_path / "many", dupe_factor=1) == shards_of(whole, dupe_factor=1)


def test_pipes(cli, shards_of, clean, sample_vocab, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=write, args=(tmp_path / "pipe", TEXT), daemon=True).start()
    assert shards_of(tmp_path / "pipe") == clean
    arguments = [
        "-",
        "--vocab",
        sample_vocab,
        "--output-dir",
        tmp_path / "piped",
        "--num-shards",
        3,
    ]
    cli("create-pretraining", *arguments, input=ENGLISH.read_bytes())
    cli("create-pretraining", *arguments, input=TEXT.encode())
    assert shard_bytes(tmp_path / "piped") == clean


def test_urls(shards_of, clean, tmp_path):
    memory, url = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    memory.pipe(f"{url}/a/en.txt", ENGLISH.read_bytes())
    memory.pipe(f"{url}/a/ko.txt.gz", gzip.compress(KOREAN.read_bytes()))
    memory.pipe(f"{url}/a/.hidden", b"\xff")
    assert shards_of(url) == shards_of(f"{url}/a/*") == clean
    with pytest.raises(BertDataError, match="no such file"):
        shards_of(f"{url}/missing.txt")
    with pytest.raises(BertDataError, match="nowhere://x"):
        shards_of("nowhere://x")


@pytest.mark.parametrize("output", ["out", "."])
def test_output_inside_the_input_is_never_read(tmp_path, output):
    write(tmp_path / "text.txt", TEXT)
    for _ in range(2):
        build_vocab(tmp_path, tmp_path / "vocab", vocab_size=2000)
        manifest = create_pretraining(tmp_path / "**", tmp_path / "vocab", tmp_path / output)
        assert [each["path"] for each in manifest["inputs"]] == [str(tmp_path / "text.txt")]


def test_encode_file_reads_archives_too(tmp_path, sample_vocab):
    tokenizer = FullTokenizer(sample_vocab)
    plain = tokenizer.encode_file(write(tmp_path / "crlf.txt", WAYS_TO_SAVE["crlf"]))
    packed = tokenizer.encode_file(compressed(tmp_path / "text.xz", TEXT.encode()))
    assert [x.tolist() for x in vars(plain).values()] == [x.tolist() for x in vars(packed).values()]


def test_a_huge_line_and_a_huge_word_are_fine(shards_of, tmp_path, monkeypatch):
    monkeypatch.undo()
    text = f"{'the sea. ' * 1_200_000}\n{'a' * 1_000_000}\n\n{TEXT}"
    shards_of(write(tmp_path / "huge.txt", text))
    assert (load_all(tmp_path / "out")["input_ids"] == 1).any()


@pytest.mark.skipif(sys.platform != "linux", reason="needs ulimit -d")
@pytest.mark.parametrize("name", ["line.txt", "line.gz", "just over.txt", "zeros.bin"])
def test_a_line_over_the_limit_is_refused_within_2_gb(sample_vocab, tmp_path, name):
    path, megabyte = tmp_path / name, b"word" * (1 << 18)
    if name == "line.gz":
        write(path, gzip.compress(b"fine\n") + gzip.compress(megabyte) * 4000)
    elif name == "zeros.bin":
        os.truncate(write(path, ""), 1 << 34)
    else:
        write(path, b"fine\n" + (megabyte * 64 + b"!\n" if "just" in name else megabyte * 80))
    arguments = [path, "--vocab", sample_vocab, "--output-dir", tmp_path / "out"]
    capped = ["bash", "-c", 'ulimit -d 2000000; exec "$@"', "-", *COMMAND, "create-pretraining"]
    result = subprocess.run([*capped, *arguments], capture_output=True, text=True)
    path.unlink()
    expected = "binary file" if name == "zeros.bin" else "line 2: longer than the limit of 64 MB"
    assert result.returncode == 1 and expected in result.stderr.splitlines()[-1]
