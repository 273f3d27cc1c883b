"""People rebuild datasets from their text and a seed, so every hash here is a promise.

Add pins for a new recipe. Change one only with a line in CHANGELOG.md.
"""

import json
import random
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
import xxhash
from support import SAMPLES, write

import bert_data

pytestmark = pytest.mark.slow

IDEOGRAPHS = "山水日月木火土金人口天地东西南北"
WEIGHTS = "the 0\nwater 5\nof the 2.5\n한국 4\n山水 3\n"
CORPUS_FIGURES = [
    "documents",
    "duplicate_documents",
    "single_sentence_documents",
    "sentences",
    "tokens",
    "tokens_in_long_sentences",
    "tokens_in_largest_document",
    "unknown_tokens",
    "unknown_words",
    "unsegmented_tokens",
]
SPLIT_FIGURES = [
    "documents",
    "corpus_tokens",
    "instances",
    "tokens",
    "predictions",
    "label_1",
    "truncated_tokens",
]

VOCABULARIES = {
    "--algorithm wordpiece": "1d3d97e641c07150",
    "--algorithm wordpiece --lower-case --unused 5 --protect <url>": "1668e8e3727db59a",
    "--algorithm bpe": "a190adacd880c23d",
    "--algorithm unigram": "0462ea81e598bf09",
}
RECIPES = {
    "": "d16413418fef2cae",
    "--max-seq-length 48 --random-seed 7 --num-shards 3": "bef321ef72173675",
    "--objective sop": "d891dba0d32c99b2",
    "--objective mlm": "0fdc63e6f4d0fc0c",
    "--objective mlm --cross-documents": "ed43c7249d2925b9",
    "--objective mlm --cross-documents --masking span --eval-fraction 0.2": "5c1ee2e5caa3cddc",
    "--masking whole-word": "1b7e44791e7ca01c",
    "--masking span": "b3445a66b9010a23",
    "--masking none": "49a9df1a74e6754b",
    "--mask-weights weights.txt": "8b2ec98797223bd1",
    "--masking span --mask-weights weights.txt": "be9460d30e85ef82",
    "--objective sop --masking span --schema albert": "8a9201cdf8dfcba4",
    "--schema albert": "916617591bac4a54",
    "--schema model-garden": "aa11d33610e248d5",
    "--eval-fraction 0.2": "d0dea58a170a366c",
    "--drop-duplicates": "d11bd900339ab96a",
    "--drop-duplicates --eval-fraction 0.2 --masking whole-word": "ac148d56f78da070",
    "--input-format paragraphs --join-lines --max-seq-length 32": "8372d6fada9a08cb",
    "--format parquet": "214fbfb257357567",
    "--format parquet --objective mlm --masking none --dupe-factor 1": "a0d1bacb7815b855",
}
# These also pin the side files, which say what was dropped and where each instance came from.
WITH_SIDE_FILES = {
    "--objective electra --masking none": "9b1c2f43f5e65fbf",
    "--objective mlm --verbatim": "03b74371f9e1007d",
    "--objective mlm --pack --masking span": "9d44dfd0ae8c2127",
    "--exclude excluded.txt": "f1d82f2463121415",
    "--min-document-tokens 150": "8688ec3956820636",
    "--drop-junk": "3a401df355c6148f",
    "--drop-duplicates": "276d0956ba422121",
    "--drop-near-duplicates": "711c44c03f15d9e9",
    "--drop-boilerplate 3": "810602b856036a93",
    "--drop-boilerplate 3 --drop-duplicates --min-document-tokens 20 --eval-fraction 0.3": (
        "659c904c1ba1349f"
    ),
    "--mix-exponent 0.5": "8652439b5898f712",
    "--mix-exponent 0.3 --random-next-from corpus --drop-near-duplicates --eval-fraction 0.2": (
        "8ea2ff2404db2978"
    ),
    "--mix-exponent 0.7 --objective mlm --cross-documents --drop-junk": "f0722f4eccb8cd73",
}
BPE_RECIPES = {
    "--objective mlm": "3775967e9c89d99f",
    "--objective mlm --cross-documents --masking whole-word": "59bca8c52c16593a",
    "--objective mlm --masking span --mask-weights weights.txt": "7e91c3ad4561b806",
}
DYNAMIC_MASKS = {
    ("token", 0): "4e990bb2d9542815",
    ("token", 1): "145c388d9135a828",
    ("whole-word", 0): "bf4526e70236e047",
    ("span", 2): "d016fa9317b245d5",
}


def digest(*parts):
    encoded = (part if isinstance(part, bytes) else json.dumps(part).encode() for part in parts)
    return xxhash.xxh3_64_hexdigest(b"".join(encoded))


def chinese(draw, between_words):
    def sentence():
        words = ("".join(draw.choices(IDEOGRAPHS, k=draw.randint(1, 3))) for _ in range(12))
        return between_words.join(words) + "。"

    return "\n".join(sentence() for _ in range(8))


def write_bpe(folder, text):
    """RoBERTa's kind of vocabulary, with the commonest pairs of bytes as its merges."""
    stand_ins = iter(range(256, 512))
    spelled = [chr(b if chr(b).isprintable() and b != 32 else next(stand_ins)) for b in range(256)]
    pairs = Counter(pair for pair in pairwise(text.encode()) if pair[1] > 32)
    merges = [(spelled[left], spelled[right]) for (left, right), _ in pairs.most_common(400)]
    tokens = ["<s>", "<pad>", "</s>", "<unk>", *spelled, *map("".join, merges), "<mask>"]
    write(folder / "vocab.json", json.dumps({token: id_ for id_, token in enumerate(tokens)}))
    write(folder / "merges.txt", "".join(f"{left} {right}\n" for left, right in merges))


def write_sources(folder, documents, draw):
    """The corpus, and a crawl that has something for each cleaning rule."""
    footer = "\nAll rights reserved by the owner of this page."
    crawl = [document.rpartition("\n")[0] + footer for document in documents[:30:6]]
    crawl += [" ".join(draw.choices(["the", "water", "of"], k=90)), footer.strip(), documents[-9]]
    shuffled = [draw.sample(it.split("\n"), it.count("\n")) for it in documents[1:40:4]]
    crawl += ["\n".join(lines[:3]) + footer for lines in shuffled]
    write(folder / "crawl.jsonl", "".join(json.dumps({"text": it}) + "\n" for it in crawl))
    write(folder / "excluded.txt", documents[5][:300])
    tables = '[[source]]\nname = "a"\ninputs = "corpus.txt"\n'
    tables += '[[source]]\nname = "b"\ninputs = "crawl.jsonl"\nrepeat = 1.5\n'
    write(folder / "sources.toml", tables)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """English, Korean, and Chinese with and without spaces; some documents stand twice."""
    folder, draw = tmp_path_factory.mktemp("pinned"), random.Random(0)
    documents = [each for path in SAMPLES for each in path.read_text("utf-8").strip().split("\n\n")]
    documents += [chinese(draw, between) for between in (" ", "", " ")] + documents[3:40:9]
    text = "\n\n".join(documents) + "\n"
    bert_data.build_vocab(write(folder / "corpus.txt", text), folder / "vocab", vocab_size=2500)
    write(folder / "corpus.txt", text + "\nA snowman ☃ is unknown.\nSo is ☂.\n")
    write(folder / "weights.txt", WEIGHTS)
    write_bpe(folder / "bpe", text)
    write_sources(folder, documents, draw)
    return folder


@pytest.fixture(autouse=True)
def among_the_inputs(inputs, monkeypatch):
    monkeypatch.chdir(inputs)


def shards_digest(folder):
    """Of the shards' names and content, and of the figures that the manifest gives."""
    import pyarrow.parquet

    manifest = json.loads((folder / "manifest.json").read_text("utf-8"))
    statistics, settings = manifest["statistics"], manifest["settings"]
    goes_by_words = settings["masking"] in ("whole-word", "span") or manifest["mask_weights"]
    if not goes_by_words and settings["schema"] != "albert":
        statistics["unsegmented_tokens"] = None  # It is pinned only where words play a part.
    parts = [[statistics[name] for name in CORPUS_FIGURES]]
    parts += [[split[name] for name in SPLIT_FIGURES] for split in manifest["splits"].values()]
    for path in sorted(folder.glob("*-of-*")):
        # Parquet's bytes depend on the version of pyarrow; its rows do not.
        is_parquet = path.suffix == ".parquet"
        content = pyarrow.parquet.read_table(path).to_pydict() if is_parquet else path.read_bytes()
        parts += [path.name, content]
    return digest(*parts)


@pytest.mark.parametrize("options", VOCABULARIES)
def test_a_trained_vocabulary(cli, tmp_path, options):
    size = ["--vocab-size", 2000]
    cli("build-vocab", "corpus.txt", *size, "--output-dir", tmp_path, *options.split())
    written = ((tmp_path / name).read_bytes() for name in ("vocab.txt", "tokenizer_config.json"))
    assert digest(*written) == VOCABULARIES[options]


def test_a_trained_byte_level_vocabulary(cli, tmp_path):
    options = ["--algorithm", "byte-bpe", "--vocab-size", 2000, "--protect", "<url>"]
    cli("build-vocab", "corpus.txt", *options, "--output-dir", tmp_path)
    tokenizer = json.loads((tmp_path / "tokenizer.json").read_text("utf-8"))
    assert digest(tokenizer["model"], tokenizer["added_tokens"]) == "66b29feb42868a19"


@pytest.mark.parametrize("options", RECIPES)
def test_shards(cli, tmp_path, options):
    paths = ["corpus.txt", "--vocab", "vocab", "--output-dir", tmp_path]
    cli("create-pretraining", *paths, *options.split())
    assert shards_digest(tmp_path) == RECIPES[options]


def side_files_digest(folder):
    manifest = json.loads((folder / "manifest.json").read_text("utf-8"))
    paths = sorted([*folder.glob("origins_*"), *folder.glob("dropped.jsonl")])
    for source in manifest["sources"]:
        for loss in source["dropped"]["by_reason"].values():
            del loss["bytes"]
    sources = [
        [source["documents"], source["tokens"], source["dropped"]["by_reason"], source["mix"]]
        for source in manifest["sources"]
    ]
    return digest(sources, manifest.get("eval_overlap"), *(path.read_bytes() for path in paths))


@pytest.mark.parametrize("options", WITH_SIDE_FILES)
def test_shards_of_several_sources(cli, tmp_path, options):
    paths = ["--sources", "sources.toml", "--vocab", "vocab", "--output-dir", tmp_path]
    cli("create-pretraining", *paths, "--max-unk-rate", 1, "--dupe-factor", 2, *options.split())
    assert digest(shards_digest(tmp_path), side_files_digest(tmp_path)) == WITH_SIDE_FILES[options]
    if "--drop" in options or "--exclude" in options or "--min" in options:
        sources = json.loads((tmp_path / "manifest.json").read_text("utf-8"))["sources"]
        assert any(source["dropped"]["by_reason"] for source in sources)


def test_a_cleaned_store(cli, tmp_path):
    options = ["--drop-near-duplicates", "--drop-boilerplate", 3, "--max-unk-rate", 1]
    paths = ["--sources", "sources.toml", "--vocab", "vocab", "--output-dir", tmp_path]
    cli("encode", *paths, *options)
    paths = sorted(it for it in tmp_path.iterdir() if it.suffix in (".bin", ".idx", ".npy"))
    paths.remove(tmp_path / "text_hashes.npy")  # pinned in tests/store
    assert digest(*(path.read_bytes() for path in paths)) == "1bec8cfdcd2e0aff"


@pytest.mark.parametrize("options", BPE_RECIPES)
def test_shards_of_a_bpe_vocabulary(cli, tmp_path, options):
    paths = ["corpus.txt", "--vocab", "bpe", "--output-dir", tmp_path]
    cli("create-pretraining", *paths, *options.split())
    assert shards_digest(tmp_path) == BPE_RECIPES[options]


@pytest.fixture(scope="module")
def unmasked(inputs):
    options = {"objective": "mlm", "masking": "none", "dupe_factor": 1}
    bert_data.create_pretraining(inputs / "corpus.txt", inputs / "vocab", inputs / "out", **options)
    return bert_data.open_dataset(inputs / "out")


@pytest.mark.parametrize(("masking", "epoch"), DYNAMIC_MASKS)
def test_tensorflows_dynamic_masks(tf, unmasked, masking, epoch):
    loader = unmasked.to_tensorflow(10**6, shuffle=False, seed=5, epoch=epoch, masking=masking)
    [batch] = loader.as_numpy_iterator()
    labels = np.full_like(batch["input_ids"], -100)
    rows, slots = np.nonzero(batch["masked_lm_weights"])
    labels[rows, batch["masked_lm_positions"][rows, slots]] = batch["masked_lm_ids"][rows, slots]
    assert digest(batch["input_ids"].tolist(), labels.tolist()) == DYNAMIC_MASKS[masking, epoch]


@pytest.mark.peers
@pytest.mark.parametrize(("masking", "epoch"), DYNAMIC_MASKS)
def test_torchs_dynamic_masks(unmasked, masking, epoch):
    dataset = unmasked.to_torch(seed=5, masking=masking)
    dataset.set_epoch(epoch)
    items = [dataset[index] for index in range(len(dataset))]
    assert list(items[0]) == ["input_ids", "attention_mask", "token_type_ids", "labels"]
    columns = ([item[name].tolist() for item in items] for name in ("input_ids", "labels"))
    assert digest(*columns) == DYNAMIC_MASKS[masking, epoch]
