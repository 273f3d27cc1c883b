"""`encode_batch`, and `tokenize --json`."""

import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, SPECIALS, write_vocab

from bert_data import BertDataError, BpeTokenizer, FullTokenizer, UsageError


@pytest.fixture
def vocab(tmp_path):
    return write_vocab(tmp_path / "vocab.txt", [*SPECIALS, "a", "b", "##b"])


def test_by_hand(vocab):
    tokenizer = FullTokenizer(vocab)
    batch = tokenizer.encode_batch(["a\nab", "Σ\ud800"], ["b", ""])
    assert {name: (array.tolist(), array.dtype.name) for name, array in batch.items()} == {
        "input_ids": ([[2, 5, 5, 7, 3, 6, 3], [2, 1, 3, 3, 0, 0, 0]], "int64"),
        "attention_mask": ([[1] * 7, [1, 1, 1, 1, 0, 0, 0]], "int64"),
        "token_type_ids": ([[0, 0, 0, 0, 0, 1, 1], [0, 0, 0, 1, 0, 0, 0]], "int64"),
    }
    assert tokenizer.decode(batch["input_ids"][0], skip_special_tokens=True) == "a ab b"
    assert tokenizer.encode_batch([])["input_ids"].shape == (0, 0)
    with pytest.raises(BertDataError, match="text 1 has 5 tokens, and the limit is 4"):
        tokenizer.encode_batch(["a", "a a a"], max_length=4)


@pytest.mark.parametrize(
    ("texts", "options"),
    [
        ("a", {}),
        ([None], {}),
        (["a"], {"pairs": []}),
        (["a"], {"truncation": True}),
        (["a"], {"max_length": 1, "truncation": True}),
        (["a"], {"padding": "left"}),
    ],
)
def test_mistakes(vocab, texts, options):
    with pytest.raises(UsageError):
        FullTokenizer(vocab).encode_batch(texts, **options)


def test_the_command_prints_a_batch(cli, vocab):
    options = [
        "--vocab",
        vocab,
        "--pairs",
        "--max-length",
        6,
        "--truncation",
        "--padding",
        "max_length",
    ]
    batch = json.loads(cli("tokenize", *options, "--json", input="a a a\tb b\na\tb\n").stdout)
    assert batch["input_ids"] == [[2, 5, 5, 3, 6, 3], [2, 5, 3, 6, 3, 0]]
    assert "line 1" in cli("tokenize", *options, "--json", input="a", code=1).stderr
    assert "--json" in cli("tokenize", *options, input="a", code=2).stderr


@pytest.mark.peers
@pytest.mark.parametrize(
    "model", ["google-bert/bert-base-uncased", "FacebookAI/roberta-base", "openai-community/gpt2"]
)
def test_batches_equal_hugging_faces(cli, pretrained, model):
    from transformers import AutoTokenizer

    is_bert = model.startswith("google")
    folder = pretrained(model, *([] if is_bert else ["vocab.json", "merges.txt"]))
    ours, theirs = (
        (FullTokenizer if is_bert else BpeTokenizer)(folder),
        AutoTokenizer.from_pretrained(model),
    )
    theirs.pad_token = theirs.pad_token or theirs.eos_token
    text = st.lists(st.sampled_from(["cat", "Unaffable", "한"]), min_size=1, max_size=9).map(
        " ".join
    )

    @given(
        st.lists(st.tuples(text, text), min_size=1, max_size=3),
        st.booleans(),
        st.integers(6, 30),
        st.sampled_from(["longest", "max_length"]),
    )
    def check(rows, has_pairs, length, padding):
        columns = [list(column) for column in zip(*rows, strict=True)][: 1 + has_pairs]
        options = {"max_length": length, "truncation": True, "padding": padding}
        found = {
            name: array.tolist() for name, array in ours.encode_batch(*columns, **options).items()
        }
        assert found == dict(theirs(*columns, **options))

    check()
    printed = cli("tokenize", "--vocab", folder, input="Unaffable cat\n").stdout
    assert printed.split() == theirs.tokenize("Unaffable cat")


@pytest.mark.peers
def test_the_embedding_example():
    script = ROOT / "scripts" / "embed_sentences.py"
    output = subprocess.run(
        [sys.executable, script], capture_output=True, text=True, check=True
    ).stdout
    similarity, sentence = output.splitlines()[1].split("  ")
    assert sentence == "That is a happy dog" and float(similarity) == pytest.approx(
        0.694577, abs=2e-6
    )
