"""`encode`, and a kept token store as an input."""

import gzip
import json
import shutil

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import xxhash
from support import ENGLISH, KOREAN, SAMPLES, SPECIALS, contents, shard_bytes, write, write_vocab

from bert_data import (
    BertDataError,
    FullTokenizer,
    UsageError,
    build_vocab,
    create_pretraining,
    encode,
    open_dataset,
)
from bert_data.readers import chunks

IDS = "corpus_text_sentence.bin"
ARRAYS = [IDS, "sentence_offsets.npy", "document_offsets.npy", "word_starts.npy", "origins.npy"]


@pytest.fixture(scope="module")
def store(tmp_path_factory, sample_vocab):
    folder = tmp_path_factory.mktemp("kept") / "store"
    encode(SAMPLES, sample_vocab, folder)
    return folder


@pytest.fixture
def copy(store, tmp_path):
    return shutil.copytree(store, tmp_path / "copy")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_seq_length": 512},
        {"masking": "whole-word"},
        {"objective": "mlm"},
        {"objective": "mlm", "cross_documents": True, "masking": "span", "eval_fraction": 0.2},
        {"objective": "sop", "schema": "albert", "drop_duplicates": True},
    ],
    ids=str,
)
def test_a_store_gives_the_bytes_that_its_text_gives(store, sample_vocab, tmp_path, options):
    from_text = create_pretraining(SAMPLES, sample_vocab, tmp_path / "text", **options)
    from_store = create_pretraining(store, output_dir=tmp_path / "stored", **options)
    assert contents(tmp_path / "stored", "[!m]*") == contents(tmp_path / "text", "[!m]*")
    for key in "statistics", "splits", "tokenizer", "vocabulary":
        assert from_store[key] == from_text[key]


def test_segmented_chinese_keeps_its_words(tmp_path):
    vocab = write_vocab(tmp_path / "vocab.txt", [*SPECIALS, *"北京大学"])
    text = write(tmp_path / "text.txt", "北京 大学 北\n北京大学\n\n" * 20)
    options = {"masking": "whole-word", "schema": "albert"}
    encode(text, vocab, tmp_path / "store")
    create_pretraining(text, vocab, tmp_path / "a", **options)
    create_pretraining(tmp_path / "store", output_dir=tmp_path / "b", **options)
    assert shard_bytes(tmp_path / "a") == shard_bytes(tmp_path / "b")
    bits = np.unpackbits(np.load(tmp_path / "store" / "word_starts.npy"), bitorder="little")
    assert bits[:9].tolist() == [1, 0, 1, 0, 1, 1, 1, 1, 1]


def test_several_stores_and_text_are_one_corpus(cli, sample_vocab, tmp_path):
    english, korean = tmp_path / "stores" / "1", tmp_path / "stores" / "2"
    encode(ENGLISH, sample_vocab, english)
    encode(KOREAN, sample_vocab, korean)
    expected = create_pretraining(SAMPLES, sample_vocab, tmp_path / "text", masking="whole-word")
    for number, inputs in enumerate(
        [
            [english, korean],
            [english / "corpus_text_sentence", KOREAN],
            [ENGLISH, korean],
            [tmp_path / "stores" / "*"],
        ]
    ):
        out = tmp_path / str(number)
        cli("create-pretraining", *inputs, "--masking", "whole-word", "--output-dir", out)
        assert shard_bytes(out) == shard_bytes(tmp_path / "text")
        assert json.loads((out / "manifest.json").read_text())["splits"] == expected["splits"]


def test_duplicates_may_be_dropped_once_for_every_recipe(sample_shards, sample_vocab, tmp_path):
    copies = [shutil.copy(path, tmp_path) for path in SAMPLES]
    manifest = encode([*SAMPLES, *copies], sample_vocab, tmp_path / "store", drop_duplicates=True)
    assert (
        manifest["statistics"]["documents"] == manifest["statistics"]["duplicate_documents"] == 50
    )
    create_pretraining(tmp_path / "store", output_dir=tmp_path / "out", num_shards=3)
    assert shard_bytes(tmp_path / "out") == shard_bytes(sample_shards)


@pytest.mark.peers
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("padding", [0, 70_000])
@pytest.mark.usefixtures("megatron")
def test_megatrons_reader_returns_our_sentences(sample_vocab, tmp_path, padding):
    from megatron.core.datasets.indexed_dataset import IndexedDataset

    tokens = (sample_vocab / "vocab.txt").read_text("utf-8").split()
    vocab = write_vocab(tmp_path / "vocab.txt", [f"[unused{n}]" for n in range(padding)] + tokens)
    encode(SAMPLES, vocab, tmp_path / "store")
    theirs = IndexedDataset(str(tmp_path / "store" / "corpus_text_sentence"))
    tokenizer = FullTokenizer(vocab)
    documents = [each for path in SAMPLES for each in path.read_text("utf-8").strip().split("\n\n")]
    assert theirs[0].dtype == (np.int32 if padding else np.uint16)
    assert len(theirs.document_indices) == len(documents) + 1
    for number, document in enumerate(documents):
        first, end = theirs.document_indices[number : number + 2]
        found = [tokenizer.convert_ids_to_tokens(theirs[int(n)]) for n in range(first, end)]
        assert found == [tokenizer.tokenize(line) for line in document.split("\n")]


def origins_of(folder):
    inputs = json.loads((folder / "store_manifest.json").read_text())["inputs"]
    origins = np.load(folder / "origins.npy")[["file", "line"]].tolist()
    return [(inputs[file]["path"].rpartition("/")[2], line) for file, line in origins]


@pytest.mark.parametrize("input_format", ["sentences", "paragraphs"])
def test_each_document_knows_its_file_and_line(sample_vocab, tmp_path, monkeypatch, input_format):
    monkeypatch.setattr(chunks, "_SMALLEST_CHUNK", 100)
    text = b"\r\n" + b"It rained. We left.\r\nSo we did.\r\n\r\n\r\n\x01\r\n" * 40
    saved = {"a.txt": text, "b.txt.gz": gzip.compress(text), "c.gz": gzip.compress(text), "d": text}
    inputs = [write(tmp_path / name, content) for name, content in saved.items()]
    encode(inputs, sample_vocab, tmp_path / "store", input_format=input_format)
    expected = [(name, line) for name in saved for line in range(2, 200, 5)]
    assert origins_of(tmp_path / "store") == expected


@pytest.mark.parametrize(
    ("options", "content", "lines"),
    [
        ({"input_format": "jsonl"}, '{"text": "a\\nb"}\n\n{"text": ""}\n{"text": "c"}\n', [1, 4]),
        ({"input_format": "parquet"}, ["a", "", "b\nc", "d"], [1, 3, 4]),
        ({"input_format": "wikiextractor"}, "<doc>\n\na\n</doc>\n<doc>\nb\n</doc>\n", [1, 5]),
        ({"document_pattern": "^#"}, "a\n\nb\n#\n\nc\n", [1, 6]),
        ({"input_format": "paragraphs", "join_lines": True}, "\na\nb\n\nc\nd\n", [2, 5]),
    ],
)
def test_every_format_gives_origins(sample_vocab, tmp_path, options, content, lines):
    if isinstance(content, list):
        pyarrow.parquet.write_table(pyarrow.table({"text": content}), tmp_path / "in")
    else:
        write(tmp_path / "in", content)
    encode(tmp_path / "in", sample_vocab, tmp_path / "store", **options)
    assert origins_of(tmp_path / "store") == [("in", line) for line in lines]


def test_stores_of_different_vocabularies_or_casing_are_refused(store, sample_vocab, tmp_path):
    build_vocab(SAMPLES, tmp_path / "vocab", vocab_size=2000)
    encode(ENGLISH, tmp_path / "vocab", tmp_path / "other")
    encode(ENGLISH, sample_vocab, tmp_path / "lower", lower_case=True)
    for name, cause in ("other", "their vocabularies differ"), ("lower", "--lower-case differs"):
        with pytest.raises(BertDataError, match=f"{name}: .* {store}, as {cause}"):
            create_pretraining([store, tmp_path / name], output_dir=tmp_path / "out")
    with pytest.raises(UsageError, match="another vocabulary than --vocab"):
        create_pretraining(store, tmp_path / "vocab", tmp_path / "out")
    assert not (tmp_path / "out").exists()
    create_pretraining(store, sample_vocab, tmp_path / "out", lower_case=False)


@pytest.mark.parametrize(
    "option", ["--lower-case", "--protect x", "--input-format jsonl", "--language ko", "--no-nfc"]
)
def test_an_option_that_cannot_apply_to_a_store_is_refused(cli, store, tmp_path, option):
    result = cli("create-pretraining", store, "--output-dir", tmp_path, *option.split(), code=2)
    assert "is tokenized already" in result.stderr
    assert option.split()[0].replace("no-", "") in result.stderr


def test_an_option_is_refused_even_at_its_default(cli, sample_vocab, tmp_path):
    encode(ENGLISH, sample_vocab, tmp_path / "store", nfc=False)
    create = ["create-pretraining", tmp_path / "store", "--output-dir", tmp_path / "out"]
    assert "--nfc cannot apply" in cli(*create, "--nfc", code=2).stderr
    cli(*create, "--no-nfc")


def test_no_slip_with_a_stores_path_goes_unsaid(cli, copy, sample_vocab, tmp_path):
    def create(*inputs, code):
        options = ["--output-dir", tmp_path / "out", "--overwrite"]
        return cli("create-pretraining", *inputs, *options, code=code).stderr

    assert "no such file" in create(tmp_path / "cpoy", code=1)
    assert "part of a token store" in create(*copy.glob("corpus_text_sentence.*"), code=2)
    assert "which is read too" in create(copy, ENGLISH, code=0)
    shutil.copy(ENGLISH, tmp_path / "corpus.txt")
    assert "is passed over" in create(tmp_path / "co*", "--vocab", sample_vocab, code=0)
    write(copy / "AB" / "new.txt", "New text.")
    assert "AB/new.txt" in create(copy, code=0)
    (copy / "store_manifest.json").unlink()
    assert "has no store_manifest.json" in create(copy, code=1)


def test_only_a_store_does_without_a_vocabulary(cli, store, tmp_path):
    result = cli("create-pretraining", ENGLISH, "--output-dir", tmp_path, code=2)
    assert "--vocab is missing" in result.stderr
    with pytest.raises(UsageError, match="output_dir is missing"):
        create_pretraining(store, tmp_path)


def test_a_store_is_neither_text_nor_shards(cli, store, tmp_path):
    assert "is a token store" in cli("build-vocab", store, "--output-dir", tmp_path, code=2).stderr
    with pytest.raises(BertDataError, match="holds no instances"):
        open_dataset(store)


@pytest.mark.parametrize("name", [*ARRAYS, "corpus_text_sentence.idx", "vocab.txt"])
@pytest.mark.parametrize("damage", ["removed", "cut", "changed"])
def test_damage_is_found_and_mended(cli, store, copy, sample_vocab, tmp_path, name, damage):
    data = (copy / name).read_bytes()
    write(copy / name, data[:-9] if damage == "cut" else data[:-2] + b"~" + data[-1:])
    if damage == "removed":
        (copy / name).unlink()
    assert name in cli("validate", copy, code=1).stdout
    if not name.endswith(".idx"):  # That one is only for Megatron.
        with pytest.raises(BertDataError, match=f"store is damaged: .*{name}.*encode"):
            create_pretraining(copy, output_dir=tmp_path / "out")
    encode(SAMPLES, sample_vocab, copy)
    assert contents(copy) == contents(store)
    assert "no faults" in cli("validate", copy).stdout


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        (IDS, lambda data: data[:-2] + b"\xff\xff", "id outside the vocabulary"),
        (IDS, lambda data: data[:-2], "sentence offsets"),
        ("document_offsets.npy", lambda data: data[:-16] + data[-8:] * 2, "document offsets"),
        ("word_starts.npy", lambda data: data[:50], "does not open"),
    ],
)
def test_arrays_are_checked_even_under_the_right_hash(cli, copy, tmp_path, name, change, cause):
    data = write(copy / name, change((copy / name).read_bytes())).read_bytes()
    manifest = json.loads((copy / "store_manifest.json").read_text())
    manifest["files"][ARRAYS.index(name)] |= {
        "bytes": len(data),
        "xxh3": xxhash.xxh3_64_hexdigest(data),
    }
    write(copy / "store_manifest.json", json.dumps(manifest))
    assert cause in cli("validate", copy, code=1).stdout
    assert cause in cli("create-pretraining", copy, "--output-dir", tmp_path / "o", code=1).stderr


def test_shards_follow_their_store(cli, copy, sample_vocab, tmp_path):
    create = ["create-pretraining", copy, "--output-dir", tmp_path / "out"]
    cli(*create)
    assert "is up to date" in cli(*create).stderr
    encode(ENGLISH, sample_vocab, copy, overwrite=True)
    assert f"input {copy} changed" in cli(*create, code=1).stderr


def test_a_store_may_lie_among_its_text(cli, sample_vocab, tmp_path):
    shutil.copy(ENGLISH, tmp_path)
    for folder in tmp_path / "store", tmp_path:
        first = encode(tmp_path, sample_vocab, folder)
        assert len(first["inputs"]) == 1 and encode(tmp_path, sample_vocab, folder) == first
    result = cli("create-pretraining", tmp_path, "--output-dir", tmp_path / "out")
    assert f"1 file, in a token store's folder: {tmp_path}/en.txt" in result.stderr


def test_a_store_may_be_at_a_url(cli, sample_shards, sample_vocab, tmp_path):
    url = f"memory://{tmp_path.name}/store"
    encode(SAMPLES, sample_vocab, url, work_dir=tmp_path / "work")
    cli("validate", url)
    create_pretraining(url, output_dir=tmp_path / "out", num_shards=3)
    assert shard_bytes(tmp_path / "out") == shard_bytes(sample_shards)


def test_a_config_passes_its_store_on(cli, sample_shards, tmp_path):
    stages = (
        "[encode]\noutput_dir = 'store'\n[create_pretraining]\noutput_dir = 'a'\nnum_shards = 3"
    )
    first = f"[build_vocab]\ninputs = {[*map(str, SAMPLES)]}\noutput_dir = 'v'\nvocab_size = 3000\n"
    cli("run", write(tmp_path / "all.toml", first + stages))
    later = "[create_pretraining]\ninputs = ['store']\noutput_dir = 'b'\nnum_shards = 3"
    cli("run", write(tmp_path / "later.toml", later))
    assert shard_bytes(tmp_path / "a") == shard_bytes(tmp_path / "b") == shard_bytes(sample_shards)
