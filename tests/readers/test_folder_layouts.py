"""Which files of a folder, a glob or an archive are read, and that the others are counted."""

import io
import json
import shutil
import stat
import tarfile
import zipfile

import pyarrow
import pyarrow.parquet
import pytest
from support import ENGLISH, KOREAN, tree, write

from bert_data import BertDataError, build_vocab, create_pretraining, encode, prepare


def save(folder, *names):
    """Files whose text is their own name."""
    for name in names:
        if name.endswith(".parquet"):
            table = pyarrow.table({"text": [name]})
            pyarrow.parquet.write_table(table, write(folder / name, b""))
        else:
            write(folder / name, json.dumps({"text": name}) if name.endswith(".jsonl") else name)
    return folder


def counts(manifest):
    return {reason: each["count"] for reason, each in manifest["skipped_files"].items()}


@pytest.fixture
def read(tmp_path):
    """Gives the documents that some inputs hold. `read.skipped` then counts the other files."""

    def run(*inputs):
        run.manifest = prepare(inputs, tmp_path / "out.txt", overwrite=True)
        return (tmp_path / "out.txt").read_text().strip().split("\n\n")

    run.skipped = lambda: counts(run.manifest)
    return run


SPLITS = [
    (["train.jsonl"], ["test.jsonl", "validation.jsonl"]),
    (["train/a.txt", "train/test_1.txt"], ["test/train_1.txt", "dev/b.txt"]),
    (["wiki.train.raw"], ["wiki.valid.raw", "wiki.test.raw"]),
    (["Train.txt", "other.txt"], ["Test.txt"]),
    (["training_data/ratings_train.txt"], ["training_data/ratings_test.txt"]),
    (["en/train.txt"], ["de/test.txt"]),
    (["1.Training/a.txt"], ["2.Validation/b.txt"]),
    (["split=train/a.jsonl"], ["split=test/a.jsonl"]),
    (["TrainSet.txt", "news_Train.txt"], ["DevSet.txt", "news_Test.txt"]),
    (
        ["data/train-00000-of-00001.parquet"],
        ["data/test-00000-of-00001.parquet", "data/holdout-00000-of-00001.parquet"],
    ),
]


@pytest.mark.parametrize(("train", "others"), SPLITS, ids=lambda names: names[0])
@pytest.mark.parametrize("packing", [None, "zip", "gztar", "s3"])
@pytest.mark.slow
def test_of_a_folder_with_splits_only_train_is_read(
    read, request, tmp_path, caplog, train, others, packing
):
    place = folder = save(tmp_path / "set", *train, *others)
    if packing == "s3":
        s3 = request.getfixturevalue("s3")
        for name, content in tree(folder).items():
            s3.put(f"set/{name}", content)
        place = f"{s3.root}/set"
    elif packing:
        place = shutil.make_archive(folder, packing, tmp_path, "set")
    assert read(place) == sorted(train)
    assert read.skipped() == {"other-split": len(others)} and others[0] in caplog.text

    everything = f"{place}/**" if packing == "s3" else folder / "**"
    assert read(everything) == sorted(train + others)
    assert read(folder, folder / others[0]) == [*sorted(train), others[0]]
    assert read.skipped().get("other-split", 0) == len(others) - 1


@pytest.mark.parametrize(
    "names",
    [
        ["test.txt", "valid.txt"],
        ["contest.txt", "latest.txt", "train.txt"],
        ["The Turing Test.txt", "Train Robbery.txt"],
        ["essays/blood test.txt", "reviews/train.txt"],
        ["dev/train.txt"],
        ["src/eval.py", "src/train.py", "test/test_model.py"],
    ],
)
def test_names_that_only_resemble_splits(read, tmp_path, names):
    assert read(save(tmp_path / "set", *names)) == names


def test_an_excluded_folder_keeps_its_test_split_out(sample_vocab, tmp_path):
    first, second, *_ = ENGLISH.read_text().split("\n\n")
    write(tmp_path / "set/train.txt", first)
    write(tmp_path / "set/test.txt", second)
    manifest = encode(ENGLISH, sample_vocab, tmp_path / "store", exclude=tmp_path / "set")
    excluded = [each["path"] for each in manifest["inputs"] if each.get("is_excluded")]
    assert excluded == [f"{tmp_path}/set/test.txt", f"{tmp_path}/set/train.txt"]


@pytest.mark.peers
def test_a_folder_that_datasets_saved(read, tmp_path):
    from datasets import Dataset, DatasetDict

    splits = {name: Dataset.from_dict({"text": [name]}) for name in ("train", "test", "ood")}
    DatasetDict(splits).save_to_disk(tmp_path / "set")
    assert read(tmp_path / "set") == ["train"]
    assert read.skipped() == {"other-split": 2, "metadata": 7}
    assert read(tmp_path / "set/*") == ["ood", "test", "train"]


def test_documentation_is_not_text_unless_it_is_named(cli, read, tmp_path):
    notices = ["LICENSE", "LICENSE-APACHE", "README.md", "b/readme.ko.txt"]
    texts = ["a.txt", "license.jsonl", "license_plates.txt"]
    folder = save(tmp_path / "set", *notices, *texts)
    for place in folder, folder / "*", shutil.make_archive(folder, "zip", folder):
        assert read(place) == texts and read.skipped() == {"documentation": 4}
    assert read(folder / "README.md") == read(folder / "*.md") == ["README.md"]
    assert "README.md" in cli("prepare", folder, "--output", tmp_path / "noted").stderr
    with pytest.raises(BertDataError, match=r"no input files.*a README or a licence"):
        read(folder / "b")


def test_a_file_that_is_reached_twice_is_read_once(read, tmp_path):
    folder = save(tmp_path / "set", "a.txt", "b.txt")
    (folder / "c.txt").symlink_to("a.txt")
    again = [folder / "../set/a.txt", f"file://{folder}/b.txt"]
    assert read(folder, *again) == ["a.txt", "b.txt"] and read.skipped() == {"repeated": 3}
    first, second = (shutil.make_archive(tmp_path / name, "zip", folder) for name in "12")
    assert len(read(first, first)) == 3
    assert read(f"zip://a.txt::{first}", f"zip://a.txt::{second}") == ["a.txt"] * 2


def test_a_store_that_is_reached_twice_is_read_once(sample_vocab, tmp_path):
    store = tmp_path / "store"
    encode(ENGLISH, sample_vocab, store)
    once = create_pretraining([KOREAN, store], None, tmp_path / "once")
    twice = [KOREAN, store, KOREAN, store / "corpus_text_sentence"]
    twice = create_pretraining(twice, None, tmp_path / "twice")
    assert twice["shards"] == once["shards"] and counts(twice) == {"repeated": 2}


def test_a_leading_underscore_hides_only_what_spark_writes(read, tmp_path):
    rows = ["_a.jsonl", "_more/b.jsonl", "c.jsonl"]
    folder = save(tmp_path / "dump", *rows, "_SUCCESS", "_temporary/0/c.jsonl")
    assert read(folder) == rows and read.skipped() == {"metadata": 2}
    assert read(folder / "**/*.jsonl") == rows and read.skipped() == {"metadata": 1}
    assert read(folder / "_*.jsonl") == ["_a.jsonl"]


def test_a_zip_member_above_its_root_is_read(read, tmp_path):
    link = zipfile.ZipInfo("link.txt")
    link.external_attr = stat.S_IFLNK << 16
    with zipfile.ZipFile(write(tmp_path / "in/a.zip", b""), "w") as archive:
        for member, text in ("a.txt", "A"), ("../more/b.txt", "B"), (".c", "C"), (link, "a.txt"):
            archive.writestr(member, text)
    assert read(tmp_path / "in/a.zip") == ["B", "A"]
    assert read.skipped() == {"hidden": 1, "link": 1} and not list(tmp_path.rglob("b.txt"))


def test_both_members_of_one_name_are_read(read, tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        for text in b"First", b"Later":
            member = tarfile.TarInfo("a.txt")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text))
    assert read(tmp_path / "a.tar") == ["First", "Later"]


def test_hidden_files_are_counted_and_never_opened(read, tmp_path):
    folder = save(tmp_path / "set", "a.txt", ".b.txt", ".git/HEAD", ".git/objects/1")
    (folder / ".#a.txt").symlink_to("nowhere")
    for place in folder, folder / "*", folder / "**":
        assert read(place) == ["a.txt"] and read.skipped() == {"hidden": 4}
    assert read(folder / ".b*") == [".b.txt"]
    assert read(folder / ".git") == [".git/HEAD", ".git/objects/1"]


def test_names_like_ours_make_no_file_ours(read, tmp_path):
    names = ["dropped.jsonl", "origins_00000.npy", "train-00000-of-00001.parquet"]
    folder = save(tmp_path / "set", *names)
    write(folder / "manifest.json", '[{"text": "manifest.json"}]')
    write(folder / "tokenizer_config.json", '{"do_lower_case": true}')
    assert read(folder) == sorted([*names, "manifest.json"])
    assert read.skipped() == {"tokenizer": 1}


def test_our_output_is_known_by_its_manifest_and_counted(read, tmp_path):
    folder = save(tmp_path / "set", "a.txt")
    build_vocab(ENGLISH, folder, vocab_size=500)
    create_pretraining(ENGLISH, folder, folder / "shards", format="mds")
    ours = len(tree(folder)) - 1
    save(folder, "shards/mine.txt")
    assert read(folder) == ["a.txt", "shards/mine.txt"] and read.skipped() == {"output": ours}


@pytest.mark.parametrize(
    "command",
    [
        "prepare --output out",
        "build-vocab --output-dir out",
        "encode --vocab set/v.txt --output-dir out",
        "create-pretraining --vocab set/v.txt --output-dir out",
        "vocab extend --vocab set/v.txt --output-dir out",
        "vocab report --vocab set/v.txt",
        "tokenize --vocab vocab",
    ],
)
def test_every_command_says_what_it_skipped(cli, sample_vocab, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(sample_vocab, "vocab")
    shutil.copy(ENGLISH, save(tmp_path / "set", ".a", ".b"))
    if is_among_the_text := "v.txt" in command:
        shutil.copy("vocab/vocab.txt", "set/v.txt")
    result = cli(*command.split(), "set")
    said = result.stdout if "--output" in command else result.stderr
    assert "2 files, hidden: set/.a, set/.b" in said
    assert ("1 file, given to --vocab" in said) == is_among_the_text


@pytest.mark.parametrize(
    ("offset", "value", "cause"), [(10, 9, "compressed with Deflate64"), (8, 1, "is encrypted")]
)
def test_a_zip_that_python_cannot_unpack_is_not_called_damaged(
    read, tmp_path, offset, value, cause
):
    folder = save(tmp_path / "set", "a.txt")
    shutil.make_archive(folder, "zip", folder)
    content = bytearray((tmp_path / "set.zip").read_bytes())
    content[content.rindex(b"PK\x01\x02") + offset] = value  # the method, or the flags
    with pytest.raises(BertDataError, match=rf"set\.zip: a\.txt .*{cause}.*unzip or 7-Zip"):
        read(write(tmp_path / "set.zip", bytes(content)))


@pytest.mark.parametrize("name", ["clean.jsonl", "clean.CSV.gz", "clean.parquet", "clean.tgz"])
def test_prepare_writes_no_plain_text_under_the_name_of_a_table(cli, tmp_path, name):
    error = cli("prepare", ENGLISH, "--output", tmp_path / name, code=2).stderr
    assert "plain text" in error and "name it .txt" in error and not tree(tmp_path)
