"""The eval split: it goes by the text, a store remembers it, and train has little of it."""

import random
import shutil

import numpy as np
import pytest
from planting import FOOTER, dropped_in, made_up, write_documents
from reference.store import hash_text
from support import ENGLISH, ROOT, contents, shard_bytes, write

import bert_data
from bert_data import (
    BertDataError,
    UsageError,
    build_vocab,
    create_pretraining,
    encode,
    open_dataset,
)
from bert_data.filters import holding_out

MLM = {"objective": "mlm", "dupe_factor": 1, "max_unk_rate": 1}


def is_held_out(text, fraction=0.3):
    return hash_text(text) < fraction * 2**64


def lines_in_eval(folder):
    return {origin.line for each in open_dataset(folder, "eval") for origin in each.origins}


@pytest.fixture
def text(tmp_path):
    """A file, and the lines of the documents that a fraction of 0.3 holds out."""
    draw = random.Random(0)
    documents = [f"{made_up(draw, 9)}. 山水日月。火土金人。" for _ in range(60)]
    lines = write_documents(tmp_path / "text.txt", documents)
    pairs = zip(lines, documents, strict=True)
    return tmp_path / "text.txt", {line for line, document in pairs if is_held_out(document)}


def test_the_split_is_the_same_for_any_vocabulary_and_any_sentences(text, sample_vocab, tmp_path):
    path, expected = text
    build_vocab(ENGLISH, tmp_path / "bpe", algorithm="byte-bpe", vocab_size=500)
    ways = [
        (sample_vocab, {}),
        (sample_vocab, {"input_format": "paragraphs"}),
        (tmp_path / "bpe", {"verbatim": True}),
    ]
    for number, (vocab, options) in enumerate(ways):
        folder = tmp_path / str(number)
        create_pretraining(path, vocab, folder, eval_fraction=0.3, **options, **MLM)
        assert lines_in_eval(folder) == expected


def test_a_store_gives_the_split_of_its_text(text, sample_vocab, tmp_path):
    path, expected = text
    create_pretraining(path, sample_vocab, tmp_path / "direct", eval_fraction=0.3, **MLM)
    encode(path, sample_vocab, tmp_path / "plain", max_unk_rate=1)
    create_pretraining(tmp_path / "plain", output_dir=tmp_path / "later", eval_fraction=0.3, **MLM)
    stored = encode(path, sample_vocab, tmp_path / "split", eval_fraction=0.3, max_unk_rate=1)
    assert stored["sources"][0]["eval_documents"] == len(expected)
    lines = np.load(tmp_path / "split/origins.npy")["line"].tolist()
    assert lines[-len(expected) :] == sorted(expected)
    made = create_pretraining(tmp_path / "split", output_dir=tmp_path / "known", **MLM)
    assert made["settings"]["eval_fraction"] == 0.3
    assert shard_bytes(tmp_path / "later") == shard_bytes(tmp_path / "direct")
    assert shard_bytes(tmp_path / "known") == shard_bytes(tmp_path / "direct")


def test_a_store_refuses_another_fraction(text, sample_vocab, tmp_path):
    stores = [tmp_path / "a", tmp_path / "b"]
    for store, fraction in zip(stores, (0.3, 0.2), strict=True):
        encode(text[0], sample_vocab, store, eval_fraction=fraction, max_unk_rate=1)
    for fraction in 0, 0.2:
        with pytest.raises(UsageError, match=r"holds out 0\.3 of its documents already"):
            create_pretraining(stores[0], None, tmp_path / "out", eval_fraction=fraction, **MLM)
    with pytest.raises(UsageError, match="same --eval-fraction"):
        create_pretraining(stores, None, tmp_path / "out", **MLM)


def test_boilerplate_may_not_move_what_a_store_holds_out(sample_vocab, tmp_path):
    draw = random.Random(0)
    for name in "old", "new":
        documents = [f"{made_up(draw, 9)}.\n{FOOTER}" for _ in range(40)]
        write_documents(tmp_path / f"{name}.txt", documents)
    store, options = tmp_path / "store", {"eval_fraction": 0.3, "max_unk_rate": 1}
    encode(tmp_path / "old.txt", sample_vocab, store, **options)
    with pytest.raises(BertDataError, match=r"store: .* move \d+ documents between train and eval"):
        create_pretraining(store, None, tmp_path / "shards", drop_boilerplate=5, **MLM)
    options["drop_boilerplate"] = 5
    encode(tmp_path / "old.txt", sample_vocab, store, overwrite=True, **options)
    encode([tmp_path / "new.txt", store], None, tmp_path / "both", **options)


@pytest.mark.parametrize("bytes_compared", [1 << 20, 3000])
def test_a_document_leaves_eval_if_train_has_most_of_it(clean, monkeypatch, bytes_compared):
    monkeypatch.setattr(holding_out, "BYTES_COMPARED", bytes_compared)
    draw = random.Random(0)
    originals = [made_up(draw, 112).split() for _ in range(80)]
    shared = [70 if number % 2 else 54 for number in range(80)]  # 58 or 42 of 100 13-grams
    copies = [
        [*words[:count], made_up(draw, 112 - count)]
        for words, count in zip(originals, shared, strict=True)
    ]
    documents = [" ".join(words) for words in originals + copies]
    in_eval = [*map(is_held_out, documents)]
    crossing = [n for n in range(160) if in_eval[n] and not in_eval[(n + 80) % 160]]
    expected = {number: "eval-overlap" for number in crossing if number % 2}
    assert clean(documents, eval_fraction=0.3) == expected != {}
    staying = sum(in_eval) - len(expected)
    assert clean.manifest["sources"][0]["eval_documents"] == staying
    share = 0.42 * (len(crossing) - len(expected)) / staying
    assert clean.manifest["eval_overlap"] == pytest.approx(share, abs=100 / bytes_compared)


def test_the_overlap_that_is_left_is_shown(tmp_path, cli, positions):
    """Every word is unique but for a passage of 40 that all documents have."""
    vocabulary = positions.vocab.read_text().split()[8:]
    common, own = vocabulary[:40], iter(vocabulary[40:])
    documents = [
        " ".join(common) + "\n" + " ".join(next(own) for _ in range(60)) for _ in range(50)
    ]
    write_documents(tmp_path / "text.txt", documents)
    command = ["create-pretraining", tmp_path / "text.txt", "--vocab", positions.vocab]
    command += ["--objective", "mlm", "--eval-fraction", 0.2, "--output-dir"]
    result = cli(*command, tmp_path / "a")
    assert f"{(40 - 12) / (100 - 12):.1%} of its 13-grams" in result.stdout
    assert "--drop-near-duplicates and --drop-boilerplate" in result.stderr
    assert "13-grams" in cli("stats", tmp_path / "a").stderr
    result = cli(*command, tmp_path / "b", "--drop-boilerplate", 5)
    assert "0.0% of its 13-grams" in result.stdout and "13-grams" not in result.stderr


def test_a_store_of_format_2_keeps_its_split_in_a_new_store_and_is_cleaned_against(tmp_path):
    released = shutil.copytree(ROOT / "tests/released/format-2", tmp_path / "released")
    old = released / "store"
    create_pretraining(old, output_dir=tmp_path / "before", eval_fraction=0.3, **MLM)
    encode(old, output_dir=tmp_path / "new", eval_fraction=0.3, max_unk_rate=1)
    create_pretraining(tmp_path / "new", output_dir=tmp_path / "after", **MLM)
    assert shard_bytes(tmp_path / "after") == shard_bytes(tmp_path / "before")

    first = (released / "sentences.txt").read_text("utf-8").split("\n\n")[0]
    fresh = write(tmp_path / "fresh.txt", f"{first}\n\n☃\n\n☂\n\nRain\n\nrain\n")
    encode([tmp_path / "new", fresh], None, tmp_path / "both", drop_duplicates=True, max_unk_rate=1)
    dropped = dropped_in(tmp_path / "both")
    assert [(it["file"], it["line"], it["reason"]) for it in dropped] == [
        (str(fresh), 1, "duplicate")
    ]
    count = len(np.load(old / "origins.npy"))
    assert len(np.load(tmp_path / "both/text_hashes.npy")) == count + 4


def test_beside_a_store_of_format_2_the_report_gives_shares_of_tokens(tmp_path, cli):
    released = shutil.copytree(ROOT / "tests/released/format-2", tmp_path / "released")
    inputs = [released / "store", write(tmp_path / "fresh.txt", "Rain\n\nRain\n")]
    sources = [{"name": "weather", "inputs": list(map(str, inputs))}]
    encode(output_dir=tmp_path / "both", sources=sources, drop_duplicates=True, max_unk_rate=1)
    cli("stats", tmp_path / "both", "--html", tmp_path / "report.html")
    assert "share of the tokens that were read" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("line", ["\u200b", "\x7f\x01", "\u0301", "\ufffd", "\ue000"])
def test_eval_split_with_tokenless_lines_is_equal_for_all_tokenizers(tmp_path, line):
    draw = random.Random(0)
    documents = [f"{made_up(draw, 9)}.\n{FOOTER}\n{line}" for _ in range(40)]
    documents += [f"{line * count}\n{made_up(draw, 9)}.\n{FOOTER}" for count in range(2, 22)]
    documents += [line * 30, line * 30, f"{FOOTER}\n{line * 31}"]
    path = tmp_path / "text.txt"
    write_documents(path, documents)
    options = {"drop_boilerplate": 3, "drop_duplicates": True, "eval_fraction": 0.3}
    bert_data.clean(path, tmp_path / "cleaned", **options)

    splits = []
    for algorithm, casing in ("wordpiece", {"strip_accents": True}), ("byte-bpe", {}):
        vocab, store = tmp_path / algorithm, tmp_path / f"{algorithm}-store"
        build_vocab(ENGLISH, vocab, algorithm=algorithm, vocab_size=1000, **casing)
        encode(path, vocab, store, **options)
        assert dropped_in(store) == dropped_in(tmp_path / "cleaned")
        encode(tmp_path / "cleaned", vocab, tmp_path / "two-steps", overwrite=True)
        for pattern in "corpus_*", "*_offsets.npy", "word_starts.npy", "text_hashes.npy":
            assert contents(store, pattern) == contents(tmp_path / "two-steps", pattern)
        lines, hashes = np.load(store / "origins.npy")["line"], np.load(store / "text_hashes.npy")
        splits.append(dict(zip(lines.tolist(), hashes.tolist(), strict=True)))
    assert len(splits[0]) >= 60 and splits[0].items() <= splits[1].items()


def test_create_pretraining_with_tokenless_lines_counts_only_sentences(sample_vocab, tmp_path):
    path = write(tmp_path / "text.txt", "\u200b\n\nRain fell.\n\u200b\n\nWe left.\nIt was late.\n")
    manifests = [
        create_pretraining(path, sample_vocab, tmp_path / name, **MLM, **options)
        for name, options in [("plain", {}), ("filtered", {"drop_junk": True})]
    ]
    assert shard_bytes(tmp_path / "plain") == shard_bytes(tmp_path / "filtered")
    for key in "documents", "sentences", "single_sentence_documents":
        assert manifests[0]["statistics"][key] == manifests[1]["statistics"][key]


@pytest.mark.parametrize(
    ("text", "message"),
    [("\u200b\n", "holds no text"), ("\u200b\n\n" + "buy now " * 30, "leaves no document")],
)
def test_encode_only_tokenless_lines_raises_error(sample_vocab, tmp_path, text, message):
    with pytest.raises(BertDataError, match=message):
        encode(write(tmp_path / "text.txt", text), sample_vocab, tmp_path / "out", drop_junk=True)
