"""New text inherits the options of the stores and cleaned directories that it is added to."""

import json
import shutil
import unicodedata
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, write

import bert_data
from bert_data import UsageError

ADDRESS = "jane@example.org"
TEST_ITEM = "Which keeper of the lighthouse wrote down every ship that passed?"
DECOMPOSED = unicodedata.normalize("NFD", "café")
OLD_TEXTS = ["Rain fell.\nWrite to old@example.org today.", "The harbour was calm."]
NEW_TEXTS = [f"First line.\n\n  Mail {ADDRESS} at the {DECOMPOSED}.", f"A quiz. {TEST_ITEM} Guess."]
OPTIONS = {"redact": "email", "verbatim": True, "exclude": "test.txt"}
INHERITED = [f"First line.\n\n  Mail <email> at the {DECOMPOSED}."]


def write_records(path, texts, key="text"):
    return write(Path(path), "".join(json.dumps({key: text}) + "\n" for text in texts))


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, tokenizer_files):
    """Byte-level BPE is lossless, so a store decodes to its exact text."""
    monkeypatch.chdir(tmp_path)
    write(Path("vocab/tokenizer.json"), tokenizer_files["roberta"].read_bytes())
    write_records("old.jsonl", OLD_TEXTS)
    write_records("other.jsonl", ["Snow fell.\nWrite to other@example.org."])
    write_records("new.jsonl", NEW_TEXTS)
    write(Path("test.txt"), TEST_ITEM)


def encode(inputs, output, **options):
    return bert_data.encode(inputs, "vocab", output, overwrite=True, **options)


def decode_new_documents(store):
    """The text of each document of a store that is from `new.jsonl` or a cleaned copy of it."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(f"{store}/tokenizer.json")
    ids = np.fromfile(f"{store}/corpus_text_sentence.bin", np.uint16)
    sentence_offsets = np.load(f"{store}/sentence_offsets.npy")
    offsets = sentence_offsets[np.load(f"{store}/document_offsets.npy")]
    texts = (
        tokenizer.decode(document.tolist()).strip() for document in np.split(ids, offsets[1:-1])
    )
    return [text for text in texts if text.startswith(("First line", "A quiz"))]


def remove_provenance(*directories):
    """Make the manifests that release 0.3.0 wrote."""
    for directory in directories:
        [path] = Path(directory).glob("*_manifest.json")
        manifest = json.loads(path.read_text())
        manifest.pop("provenance", None)
        path.write_text(json.dumps(manifest))


def test_encode_text_beside_store_inherits_options(cli):
    encode("old.jsonl", "old", **OPTIONS)
    command = "encode", "old", "new.jsonl", "--clean", "--output-dir", "both"
    result = cli(*command)
    assert decode_new_documents("both") == INHERITED
    assert "2 email\n" in result.stdout and "1 excluded" in result.stdout
    assert "inherits --redact email --verbatim from old" in result.stderr
    assert "is up to date" in cli(*command).stderr


@pytest.mark.parametrize("verbatim", [False, True])
def test_encode_text_beside_store_inherits_nfc(verbatim):
    encode("old.jsonl", "old", verbatim=verbatim, nfc=verbatim)
    encode(["new.jsonl", "old"], "both")
    assert (DECOMPOSED in decode_new_documents("both")[0]) != verbatim


def test_create_pretraining_text_beside_store_equals_explicit_options():
    encode("old.jsonl", "old", **OPTIONS)
    rows = []
    for output, options in ("inherited", {}), ("explicit", OPTIONS):
        bert_data.create_pretraining(["old", "new.jsonl"], None, output, objective="mlm", **options)
        rows.append([row.true_tokens for row in bert_data.open_dataset(output)])
    assert rows[0] == rows[1]


def test_run_config_text_in_another_table_inherits_options(cli):
    encode("old.jsonl", "old", **OPTIONS)
    config = """
        source = [{name = "new", inputs = "new.jsonl"}, {name = "old", inputs = "old"}]
        encode = {vocab = "old", output_dir = "both"}
    """
    cli("run", write(Path("run.toml"), config))
    assert decode_new_documents("both") == INHERITED


@pytest.mark.parametrize("is_legacy", [False, True])
@pytest.mark.parametrize("first_command", ["encode", "clean"])
def test_encode_text_beside_derived_store_inherits_options(first_command, is_legacy):
    if first_command == "clean":
        bert_data.clean("old.jsonl", "first", **OPTIONS)
    else:
        encode("old.jsonl", "first", **OPTIONS)
    encode("first", "second", clean=True)
    encode("second", "third", min_document_tokens=6)
    if is_legacy:
        remove_provenance("first", "second", "third")
    else:
        shutil.rmtree("first")
        shutil.rmtree("second")
    encode(["third", "new.jsonl"], "both")
    assert decode_new_documents("both") == INHERITED


def test_encode_legacy_store_with_missing_input_store_raises_usage_error():
    encode("old.jsonl", "first", **OPTIONS)
    encode("first", "second")
    remove_provenance("second")
    shutil.rmtree("first")
    Path("second").rename("first")  # Its manifest now names its own directory as its input.
    encode("first", "copy")
    for store in "first", "copy":
        with pytest.raises(UsageError, match=r"the store first, which is missing.*--no-inherit"):
            encode([store, "new.jsonl"], "both")
    encode(["first", "new.jsonl"], "both", inherit=False, **OPTIONS)
    encode(["both", "other.jsonl"], "third")
    assert decode_new_documents("third") == INHERITED


@pytest.mark.parametrize("format", ["format-2", "format-3"])
def test_encode_text_beside_released_store_succeeds(format):
    store = ROOT / "tests/released" / format / "store"
    tables = [{"name": "weather", "inputs": [store, "new.jsonl"]}]
    manifest = bert_data.encode(None, None, "both", sources=tables, max_unk_rate=1)
    assert manifest["text_files"][-1] == "new.jsonl" and not manifest["settings"]["verbatim"]


def test_clean_raw_text_beside_cleaned_directory_inherits_options():
    bert_data.clean("old.jsonl", "cleaned", **OPTIONS)
    bert_data.clean(["cleaned", "new.jsonl"], "both")
    lines = [
        line for path in Path("both").glob("train-*") for line in path.read_text().splitlines()
    ]
    assert [json.loads(line)["text"] for line in lines][len(OLD_TEXTS) :] == INHERITED


@pytest.mark.parametrize("options", [{}, {"redact": "email"}])
def test_prepare_raw_text_beside_cleaned_directory_inherits_redaction(options):
    bert_data.clean("old.jsonl", "cleaned", redact="email")
    bert_data.prepare(["cleaned", "new.jsonl"], "sentences.txt", **options)
    assert Path("sentences.txt").read_text().count("<email>") == 2


def test_build_vocab_raw_text_beside_cleaned_directory_inherits_redaction():
    bert_data.clean("old.jsonl", "cleaned", redact="email")
    for inherit in True, False:
        options = {"vocab_size": 100, "inherit": inherit, "overwrite": True}
        bert_data.build_vocab(["cleaned", "new.jsonl"], "trained", **options)
        assert ("@" in Path("trained/vocab.txt").read_text().split()) != inherit


def test_encode_cleaned_text_beside_store_inherits_options():
    encode("old.jsonl", "old", **OPTIONS)
    bert_data.clean("new.jsonl", "cleaned", verbatim=True)
    encode(["old", "cleaned"], "both")
    assert decode_new_documents("both") == INHERITED


def test_encode_partly_redacted_cleaned_directory_redacts_the_rest():
    bert_data.clean("old.jsonl", "cleaned", redact="email")
    bert_data.clean(["cleaned", "new.jsonl"], "mixed", inherit=False)
    encode("mixed", "store", redact="email")
    assert "<email>" in decode_new_documents("store")[0]


def test_encode_explicit_options_override_inherited_ones():
    encode("old.jsonl", "old", **OPTIONS)
    encode("new.jsonl", "alone")
    for options in {"inherit": False}, {"redact": [], "verbatim": False, "exclude": []}:
        encode(["old", "new.jsonl"], "both", **options)
        assert decode_new_documents("both") == decode_new_documents("alone")
    encode(["old", "new.jsonl"], "both", join_lines=True)
    assert "\n" not in decode_new_documents("both")[0]


def test_encode_explicit_lists_add_to_inherited_ones():
    encode("old.jsonl", "old", **OPTIONS | {"redact": ["email", "url"]})
    encode(["old", "new.jsonl"], "both", redact="url", exclude=write(Path("more.txt"), "Unrelated"))
    assert decode_new_documents("both") == INHERITED


def test_encode_summary_of_partly_redacted_source_says_so(cli):
    encode("old.jsonl", "old", redact="email")
    encode("new.jsonl", "new")
    summary = cli("encode", "old", "new", "--output-dir", "both").stdout
    assert "1 email; part of the text was read without --redact email" in summary


@pytest.mark.parametrize("option", [{"redact": "email"}, {"verbatim": True}, {"nfc": False}])
def test_encode_stores_that_disagree_raises_usage_error(option):
    [name] = option
    encode("old.jsonl", "old", **option)
    encode("other.jsonl", "other")
    encode(["old", "other"], "joined")
    for stores in ["old", "other"], ["joined"]:
        with pytest.raises(UsageError, match=f"--{name} .* cannot inherit"):
            encode([*stores, "new.jsonl"], "both")
    tables = [{"name": "old", "inputs": "joined"}, {"name": "new", "inputs": "new.jsonl", **option}]
    encode(None, "both", sources=tables)


def test_encode_store_in_the_same_table_takes_precedence():
    encode("old.jsonl", "old", **OPTIONS)
    encode("other.jsonl", "other")
    tables = [{"name": "a", "inputs": "other"}, {"name": "b", "inputs": ["old", "new.jsonl"]}]
    encode(None, "both", sources=tables)
    assert decode_new_documents("both") == INHERITED


@pytest.mark.parametrize("is_legacy", [False, True])
def test_encode_several_stores_inherits_each_exclusion_with_its_options(is_legacy):
    write_records("questions.jsonl", [TEST_ITEM], key="question")
    with zipfile.ZipFile("suite.zip", "w") as archive:
        archive.writestr("suite/test.txt", "Only three words match: first line, mail")
    encode("old.jsonl", "old", exclude="questions.jsonl", exclude_key="question")
    encode("other.jsonl", "other", exclude="suite.zip", exclude_words=3)
    if is_legacy:
        remove_provenance("old", "other")
    encode(["old", "other", "new.jsonl"], "both")
    assert decode_new_documents("both") == []


def test_encode_from_another_directory_finds_the_excluded_file(tmp_path, monkeypatch):
    encode("old.jsonl", "stores/old", **OPTIONS)
    monkeypatch.chdir(write(tmp_path / "elsewhere/test.txt", "Another file of that name").parent)
    bert_data.encode(["../stores/old", "../new.jsonl"], None, "both")
    assert decode_new_documents("both") == INHERITED


def test_encode_missing_excluded_file_raises_usage_error():
    encode("old.jsonl", "old", **OPTIONS, exclude_words=8)
    Path("test.txt").rename("moved.txt")
    encode("old", "copy")
    with pytest.raises(UsageError, match=r"test\.txt.* is missing; .*FILE --exclude-words 8"):
        encode(["copy", "new.jsonl"], "both")
    encode(["copy", "new.jsonl"], "both", exclude="moved.txt", exclude_words=8)
    encode(["both", "other.jsonl"], "third")
    assert decode_new_documents("third") == INHERITED


def test_encode_changed_excluded_file_raises_usage_error():
    encode("old.jsonl", "old", **OPTIONS)
    write(Path("test.txt"), f"{TEST_ITEM}\nAnd which ship was the last one to pass?")
    with pytest.raises(UsageError, match=r"test\.txt.* has changed"):
        encode(["old", "new.jsonl"], "both")
    encode(["old", "new.jsonl"], "both", exclude="test.txt")
    assert decode_new_documents("both") == INHERITED
