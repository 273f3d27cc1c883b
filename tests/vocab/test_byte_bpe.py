"""`build-vocab --algorithm byte-bpe`, and the `tokenizer.json` of every algorithm."""

import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference.bpe import gpt2_words
from small_tokenizers import HARD, by_library, library_ids, our_ids
from support import ENGLISH, SAMPLES, contents, write
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from bert_data import BertDataError, UsageError, build_vocab, create_pretraining, load_tokenizer
from bert_data.readers.documents import as_one_line
from bert_data.vocab import byte_bpe
from bert_data.vocab.counting import byte_level_words, count_byte_level_words

LINES = [line for path in SAMPLES for line in path.read_text("utf-8").splitlines() if line]


def train(folder, inputs=SAMPLES, **options):
    build_vocab(inputs, folder, **{"algorithm": "byte-bpe", "vocab_size": 1500} | options)
    return json.loads((folder / "tokenizer.json").read_text("utf-8"))


@pytest.mark.kernel
@given(st.lists(st.lists(st.sampled_from([*HARD, "\0", "a"])).map("".join), max_size=4))
def test_counts_equal_twin(texts):
    table = count_byte_level_words(b"".join(as_one_line(text) + b"\n" for text in texts))
    found = dict(zip(byte_level_words(table), table.counts.tolist(), strict=True))
    assert found == Counter(word for text in texts for word in gpt2_words(text))


@pytest.mark.parametrize("min_frequency", [1, 9])
def test_the_merges_are_those_of_the_librarys_trainer_on_the_text(tmp_path, min_frequency):
    theirs = Tokenizer(models.BPE())
    theirs.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = trainers.BpeTrainer(
        vocab_size=1500,
        min_frequency=min_frequency,
        special_tokens=["<s>", "<pad>", "</s>", "<unk>", "<mask>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    theirs.train_from_iterator(LINES, trainer)
    assert (
        train(tmp_path, min_frequency=min_frequency)["model"]
        == json.loads(theirs.to_str())["model"]
    )


def test_the_same_text_gives_the_same_bytes(tmp_path):
    corpus = write(tmp_path / "text", "\n".join(LINES * 20))
    for workers in 1, 3:
        train(tmp_path / str(workers), corpus, workers=workers)
    assert contents(tmp_path / "1", "[!.]*") == contents(tmp_path / "3", "[!.]*")


def test_a_large_corpus_is_scaled_down(tmp_path, monkeypatch):
    once = train(tmp_path / "once", min_frequency=3)
    words = json.loads((tmp_path / "once/vocab_manifest.json").read_text())["statistics"]["words"]
    monkeypatch.setattr(byte_bpe, "MAX_WORDS", words)
    assert (
        train(tmp_path / "often", write(tmp_path / "text", "\n".join(LINES * 4)), min_frequency=12)
        == once
    )


@pytest.mark.parametrize(
    ("style", "row"), [("roberta", "<s> a </s> </s> b </s>"), ("bert", "[CLS] a [SEP] b [SEP]")]
)
def test_each_style_serves_the_pipeline(cli, tmp_path, style, row):
    train(tmp_path, special_tokens=style, protect=["<url>", "한국"], unused=2)
    ours, theirs = load_tokenizer(tmp_path), by_library(tmp_path / "tokenizer.json")
    assert len(ours.vocab) == theirs.get_vocab_size() == 1500 and "[unused1]" in ours.vocab
    assert theirs.encode("a", "b").tokens == row.split()
    texts = [*LINES, "a<url>한국어 ☃"]
    assert our_ids(ours, texts) == library_ids(theirs, texts)
    assert ours.tokenize(texts[-1])[:3] == ["a", "<url>", "한국"]
    assert ours.decode(our_ids(ours, texts)[-1]) == texts[-1]
    create_pretraining(SAMPLES, tmp_path, tmp_path, dupe_factor=1)
    cli("validate", tmp_path)
    assert json.loads((tmp_path / "bert_config.json").read_text())["model_type"] == style


def test_verbatim_text_teaches_indentation(tmp_path):
    corpus = write(tmp_path / "a.jsonl", (json.dumps({"text": "if x:\n        y"}) + "\n") * 9)
    train(tmp_path / "out", corpus, verbatim=True)
    assert load_tokenizer(tmp_path / "out").tokenize("x:\n        y") == [
        "x",
        ":",
        "Ċ" + "Ġ" * 7,
        "Ġy",
    ]


def test_options_that_cannot_apply_are_refused(tmp_path):
    for options, message in (
        ({"lower_case": True}, "--lower-case is for WordPiece"),
        ({"character_coverage": 0.9}, "byte-bpe keeps all"),
        ({"algorithm": "wordpiece", "special_tokens": "roberta"}, "needs --algorithm byte-bpe"),
    ):
        with pytest.raises(UsageError, match=message):
            train(tmp_path, **options)
    with pytest.raises(BertDataError, match="alone need 261"):
        train(tmp_path, vocab_size=260)


@pytest.mark.parametrize("algorithm", ["wordpiece", "bpe", "unigram"])
def test_the_other_algorithms_write_a_tokenizer_file_too(tmp_path, caplog, algorithm):
    options = {
        "algorithm": algorithm,
        "lower_case": True,
        "strip_accents": False,
        "protect": "<URL>",
    }
    names = [
        file["name"] for file in build_vocab(SAMPLES, tmp_path, vocab_size=2000, **options)["files"]
    ]
    assert names == ["vocab.txt", "tokenizer_config.json", "tokenizer.json"]
    texts = [*LINES, "See<URL>."]
    expected = our_ids(load_tokenizer(tmp_path / "vocab.txt"), texts)
    assert library_ids(by_library(tmp_path / "tokenizer.json"), texts) == expected
    assert our_ids(load_tokenizer(tmp_path / "tokenizer.json"), texts) == expected
    create_pretraining(ENGLISH, tmp_path, tmp_path)
    assert "tokenizer.json" not in caplog.text
