"""No command changes or removes a file that it did not write, or that it reads."""

import random
import shutil
import zipfile
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
from support import ENGLISH, KOREAN, tree, write, write_vocab

import bert_data
from bert_data import BertDataError

pytestmark = pytest.mark.slow

DOCUMENTS = ENGLISH.read_text("utf-8").strip().split("\n\n")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, sample_vocab):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(sample_vocab, "vocab")


def save(path, documents):
    path = write(Path(path), "\n\n".join(documents))
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.table({"text": documents}), path)
    elif path.suffix in (".json", ".jsonl"):
        write(path, "".join(f'{{"text": "{word}. It is."}}\n' for word in documents[0].split()[:1]))
    elif path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name in "train.txt", "test.txt", "LICENSE", ".hidden":
                archive.writestr(name, documents[0])


def assert_refused(cli, command, cause):
    before = tree(".")
    for overwrite in [], ["--overwrite"]:
        error = cli(*command.split(), *overwrite, code=1).stderr
    assert cause in error and tree(".") == before


def test_a_table_named_like_a_shard_is_not_replaced(cli):
    save("data/train-00000-of-00001.parquet", DOCUMENTS)
    save("data/more.txt", DOCUMENTS)
    options = "--vocab vocab --output-dir data --format parquet"
    for input in "data", "data/train-00000-of-00001.parquet":
        assert_refused(cli, f"create-pretraining {input} {options}", "is an input of this command")
    assert_refused(cli, f"create-pretraining {ENGLISH} {options}", "not even --overwrite")


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("clean --output-dir out", "README.md"),
        ("clean --output-dir out", "train-00000-of-00001.jsonl"),
        ("prepare --output out/mine.txt", "mine.txt"),
        ("build-vocab --output-dir out", "vocab.txt"),
        ("vocab extend --vocab vocab --output-dir out", "tokenizer_config.json"),
        ("encode --vocab vocab --output-dir out", "origins.npy"),
        ("create-pretraining --vocab vocab --drop-junk --output-dir out", "dropped.jsonl"),
    ],
)
def test_overwrite_replaces_no_file_that_a_manifest_does_not_list(cli, command, name):
    write(Path("out", name), "Mine.\n")
    assert_refused(cli, f"{command} {ENGLISH}", f"out/{name}: already exists")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("build-vocab TEXT", "build-vocab out/vocab.txt"),
        ("clean TEXT", "clean out/train-00000-of-00001.jsonl"),
        (
            "create-pretraining TEXT --vocab vocab",
            "create-pretraining TEXT --vocab out --max-seq-length 1024",
        ),
        ("build-vocab TEXT", f"vocab extend {KOREAN} --vocab out"),
        (
            "encode TEXT copy.txt --vocab vocab --drop-duplicates",
            "encode TEXT --vocab vocab --exclude out/dropped.jsonl --exclude-key reason",
        ),
        (
            "encode TEXT --vocab vocab",
            "encode --sources store.toml --min-document-tokens 200 --vocab out",
        ),
    ],
)
def test_our_own_output_is_not_replaced_while_it_is_an_input(cli, first, second):
    shutil.copy(ENGLISH, "copy.txt")
    write(Path("store.toml"), "[[source]]\nname = 'old'\ninputs = 'out'")
    first, second = (
        f"{it} --output-dir out".replace("TEXT", str(ENGLISH)) for it in (first, second)
    )
    cli(*first.split())
    assert_refused(cli, second, "is an input of this command")


def test_a_file_with_the_right_content_stays_its_owners(cli):
    shutil.copy("vocab/vocab.txt", write(Path("out/vocab.txt"), ""))
    cli("create-pretraining", ENGLISH, "--vocab", "vocab", "--output-dir", "out")
    cli("validate", "out")
    write_vocab(Path("other/vocab.txt"), [*Path("vocab/vocab.txt").read_text().split(), "new"])
    command = f"create-pretraining {ENGLISH} --vocab other --output-dir out"
    assert_refused(cli, command, "out/vocab.txt: already exists")


def test_compat_does_not_write_over_the_vocabulary_of_a_folder(cli):
    flags = [f"--input_file={ENGLISH}", "--vocab_file=vocab", "--output_file=vocab/vocab.txt"]
    assert "also an input" in cli("compat", *flags, code=2).stderr


def test_a_report_replaces_only_a_report(cli, sample_shards):
    write(Path("mine.html"), "<p>Mine.")
    assert "is not a report" in cli("stats", sample_shards, "--html", "mine.html", code=2).stderr
    assert Path("mine.html").read_text() == "<p>Mine."
    for batch_size in 1, 2:
        cli("stats", sample_shards, "--html", "report.html", "--batch-size", batch_size)


FOLDERS = ["", "", "out/", "out/train/", "train/", "test/", "_part/", ".cache/"]
PLAIN_NAMES = ["a.txt", "_b.jsonl", "train.txt", "test.txt", "README.md", ".c", "_SUCCESS", "d.zip"]
NAMES_LIKE_OURS = [
    "text.txt",
    "vocab.txt",
    "tokenizer_config.json",
    "config.json",
    "manifest.json",
    "dropped.jsonl",
    "origins.npy",
    "train-00000-of-00001.parquet",
    "train-00000-of-00001.tfrecord",
    "shard.00000.mds",
]


def draw_command(draw):
    """A function with its arguments, and the folder or file that it writes."""
    folder = draw.choice(["data", "data/out", "elsewhere"])
    shards = {"objective": "mlm", "dupe_factor": 1, "drop_duplicates": draw.random() < 0.5}
    shards["format"] = draw.choice(["tfrecord", "parquet", "mds"])
    function, arguments = draw.choice(
        [
            (bert_data.prepare, {"output": f"{folder}/text.txt"}),
            (bert_data.build_vocab, {"output_dir": folder, "vocab_size": draw.choice([300, 400])}),
            (bert_data.prepare, {"output": f"{folder}/a.txt"}),
            (bert_data.encode, {"output_dir": folder, "vocab": "vocab"}),
            (bert_data.create_pretraining, {"output_dir": folder, "vocab": "vocab", **shards}),
        ]
    )
    return function, arguments | {"inputs": draw.choice(["data", "data/**"]), "workers": 1}


@pytest.mark.parametrize("seed", range(25))
def test_in_any_layout_the_users_files_stay_and_each_is_read_or_counted(seed):
    draw = random.Random(seed)
    names = draw.choices(PLAIN_NAMES, k=6) + draw.choices(NAMES_LIKE_OURS, k=3)
    paths = ["data/first.txt", *(f"data/{draw.choice(FOLDERS)}{name}" for name in names)]
    marks = {path: f"Mark{number}x" for number, path in enumerate(paths)}
    for path, mark in marks.items():
        save(path, [f"{mark} {document}" for document in draw.sample(DOCUMENTS, 3)])
    written_by = {}  # for each file that a command made, its function and its output

    for _ in range(4):
        function, arguments = draw_command(draw)
        output = arguments.get("output") or arguments["output_dir"]
        before = tree(".")
        try:
            manifest = function(**arguments, overwrite=draw.random() < 0.7)
        except BertDataError:
            assert before.items() <= tree(".").items()
            continue
        first = tree(".")
        assert function(**arguments) == manifest and tree(".") == first
        manifest = function(**arguments, overwrite=True)
        assert function(**arguments, overwrite=True) == manifest
        after = tree(".")

        # Neither the user's files nor those of another command have changed.
        others = {it: before[it] for it in before if written_by.get(it) != (function, output)}
        assert others.items() <= first.items() and others.items() <= after.items()
        written_by |= dict.fromkeys(after.keys() - others.keys(), (function, output))

        if any(each["path"] == "data" for each in manifest["inputs"]):
            continue  # The folder has become a token store.
        own = {name for name, (_, place) in written_by.items() if place == output}
        held = [it for it in after if it.startswith("data/") and it not in own]
        opened = [it for it in held if it.endswith(".zip") and not it.startswith("data/.")]
        skipped = sum(each["count"] for each in manifest["skipped_files"].values())
        read = [each["path"] for each in manifest["inputs"]]
        assert len(read) == len(set(read))
        assert len(read) + skipped == len(held) + 3 * len(opened)  # A zip holds four files.
        as_ours = manifest["skipped_files"].get("output", {"count": 0})["count"]
        assert as_ours <= len(written_by.keys() & held)
        if function is bert_data.prepare and not written_by.keys() & read:
            in_output = {path for path, mark in marks.items() if mark.encode() in after[output]}
            assert in_output == {"".join(path.partition(".zip")[:2]) for path in read}
