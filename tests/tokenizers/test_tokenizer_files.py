"""Every kind of `tokenizer.json` against the library that defines it."""

import json
import logging
import pickle
import shutil
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import unigram
from small_tokenizers import (
    IN_KERNELS,
    IN_THE_LIBRARY,
    by_library,
    changed,
    hard_texts,
    library_ids,
    our_ids,
)
from support import SAMPLES, write, write_vocab

from bert_data import BertDataError, FullTokenizer, UsageError, load_tokenizer
from bert_data.tokenizers.fallback.encoder import LibraryEncoder
from bert_data.tokenizers.unigram.encoder import UnigramEncoder, UnigramModel

pytestmark = pytest.mark.slow

LINES = [line for path in SAMPLES for line in path.read_text("utf-8").splitlines() if line]
SLOWER = "runs in the tokenizers library"


def is_in_the_library(path, caplog):
    caplog.clear()
    with caplog.at_level(logging.INFO):
        load_tokenizer(path).tokenize("a")
    return SLOWER in caplog.text


@pytest.mark.kernel
@given(
    pieces=st.lists(st.text("ab▁한", min_size=1, max_size=4), min_size=1, max_size=25, unique=True),
    scores=st.lists(st.integers(-4, -1), min_size=26, max_size=26),  # So few that many ways tie.
    texts=st.lists(st.text("aabb한x  ▁\t\n\u3000\x1c", max_size=30), max_size=4),
    drops_whitespace=st.booleans(),
    merges_spaces=st.booleans(),
)
@settings(max_examples=150)
def test_unigram_equals_twin(pieces, scores, texts, drops_whitespace, merges_spaces):
    model = UnigramModel(
        ["", *pieces], scores[: len(pieces) + 1], 0, drops_whitespace, merges_spaces
    )
    expected = [unigram.encode(text, model) for text in texts] * 2  # The second time cached.
    lines = UnigramEncoder(model, {}).encode_texts(texts * 2)
    assert lines.per_line() == expected
    assert lines.unknown_words.count(b"\n") == sum(ids.count(0) for ids in expected)


@pytest.mark.kernel
@pytest.mark.parametrize("name", [*IN_KERNELS[2:], *IN_THE_LIBRARY])
def test_hard_text_gives_the_librarys_ids(tokenizer_files, name):
    ours, theirs = load_tokenizer(tokenizer_files[name]), by_library(tokenizer_files[name])

    @settings(max_examples=150)
    @given(st.lists(hard_texts, max_size=3))
    def check(texts):
        assert our_ids(ours, texts * 2) == library_ids(theirs, texts * 2)

    check()


@pytest.mark.parametrize("name", IN_KERNELS + IN_THE_LIBRARY)
def test_a_file_and_pairs_give_the_librarys_ids(tokenizer_files, tmp_path, caplog, name):
    path = tokenizer_files[name]
    ours, theirs = pickle.loads(pickle.dumps(load_tokenizer(path.parent))), by_library(path)
    text = ours.encode_file(write(tmp_path / "text", "\n".join(LINES)))
    found = [text.ids[start:stop].tolist() for start, stop in pairwise(text.sentence_offsets)]
    assert found == library_ids(theirs, LINES)
    pair, expected = ours.encode_batch(LINES[:1], LINES[-1:]), theirs.encode(LINES[0], LINES[-1])
    assert pair["input_ids"].tolist() == [expected.ids]
    assert pair.get("token_type_ids", 0 * pair["input_ids"]).tolist() == [expected.type_ids]
    assert ours.tokenize(LINES[0]) == theirs.encode(LINES[0], add_special_tokens=False).tokens
    assert is_in_the_library(path, caplog) == (name in IN_THE_LIBRARY)


@pytest.mark.parametrize("name", IN_KERNELS + IN_THE_LIBRARY)
def test_a_special_token_in_the_text_is_text(tokenizer_files, name):
    tokenizer = load_tokenizer(tokenizer_files[name])
    special = {"<s>", "</s>", "<pad>", "<mask>", "[CLS]", "[SEP]", "[PAD]", "[MASK]"}
    tokens = tokenizer.tokenize(" ".join(special) + " the" + "".join(special))
    assert len(tokens) > len(special) and special.isdisjoint(tokens)


@pytest.mark.parametrize("name", ["roberta", "modern", "xlmr", "spaced", "digits"])
def test_decoding_gives_the_text_back(tokenizer_files, name):
    tokenizer = load_tokenizer(tokenizer_files[name])
    for line in LINES[0], LINES[-1]:
        [ids] = tokenizer.encode_batch([line])["input_ids"]
        assert tokenizer.decode(ids, skip_special_tokens=True) == line


def test_a_line_that_normalizes_to_nothing_ends_no_document(tokenizer_files, tmp_path):
    path = write(tmp_path / "text", "a\n\x01\nb\n\u3000\nc\n")
    assert load_tokenizer(tokenizer_files["xlmr"]).encode_file(path).document_offsets.tolist() == [
        0,
        2,
        3,
    ]


def test_unigram_takes_a_word_of_a_megabyte(tokenizer_files):
    path, word = tokenizer_files["xlmr"], "the한" * 170_000
    assert our_ids(load_tokenizer(path), [word]) == library_ids(by_library(path), [word])


def test_scores_are_read_to_the_librarys_last_bit(tokenizer_files):
    path = tokenizer_files["xlmr"]
    as_read = json.loads(by_library(path).to_str())["model"]["vocab"]
    assert as_read != json.loads(path.read_text("utf-8"))["model"]["vocab"]
    assert load_tokenizer(path)._tokenizer.file.scores().tolist() == [score for _, score in as_read]


def test_so_are_scores_in_any_notation(tokenizer_files, tmp_path):
    def rescore(content):
        for piece, score in zip(
            content["model"]["vocab"], [0, -3, -1.2345e-7, -1e22, -7.7e25], strict=False
        ):
            piece[1] = score

    path = changed(tokenizer_files["xlmr"], tmp_path, rescore)
    as_read = json.loads(by_library(path).to_str())["model"]["vocab"]
    assert load_tokenizer(path)._tokenizer.file.scores().tolist() == [it for _, it in as_read]


def add_token(**flags):
    def change(content):
        id_ = max(len(content["model"]["vocab"]), *(it["id"] + 1 for it in content["added_tokens"]))
        usual = dict.fromkeys(["single_word", "lstrip", "rstrip", "special"], False)
        content["added_tokens"].append(
            {"id": id_, "content": "he ca", "normalized": True} | usual | flags
        )

    return change


UNKNOWN_TO_THE_KERNELS = [
    ("roberta", lambda it: it["pre_tokenizer"].update(use_regex=False)),
    ("digits", lambda it: it["pre_tokenizer"]["pretokenizers"][1].update(add_prefix_space=True)),
    ("digits", lambda it: it["model"].update(unk_token="<unk>")),
    ("llama3", lambda it: it["pre_tokenizer"]["pretokenizers"][0].update(behavior="Removed")),
    ("prefixed", add_token(content=" catt")),
    ("prefixed", add_token(content="catt", normalized=False)),
    (
        "qwen2",
        lambda it: it.update(normalizer={"type": "Strip", "strip_left": True, "strip_right": True}),
    ),
    ("mmbert", lambda it: it["model"].update(byte_fallback=False)),
    ("mmbert", lambda it: it["model"].update(ignore_merges=True)),
    ("mmbert", add_token(content="▁catt")),
    ("llama3", add_token(content="\n ")),
    ("gemma", add_token(content="\r ", normalized=False)),
    ("qwen2", add_token(content=" catt", normalized=False)),
    ("llama2", add_token(content="catt", normalized=False)),
    ("llama2_first", lambda it: it.update(normalizer={"type": "NFKC"})),
    ("roberta", add_token()),
    ("roberta", add_token(content="catt", lstrip=True)),
    ("roberta", add_token(content="catt", single_word=True)),
    ("xlmr", lambda it: it["model"].update(byte_fallback=True)),
    ("spaced", lambda it: it["normalizer"]["normalizers"][1].update(pattern={"Regex": "t+"})),
    ("spaced", lambda it: it["pre_tokenizer"].update(split=False)),
    ("bert", lambda it: it["normalizer"].update(clean_text=False)),
    ("bert", lambda it: it.update(pre_tokenizer={"type": "Whitespace"})),
    ("bert", add_token(content="catt")),
]


@pytest.mark.parametrize(("name", "change"), UNKNOWN_TO_THE_KERNELS)
def test_any_unknown_option_means_the_library(tokenizer_files, tmp_path, caplog, name, change):
    path = changed(tokenizer_files[name], tmp_path, change)
    texts = [*LINES[::40], " the catt, the cattle ½  \x01☃ ", "a.\n", "a.\n b\r c"]
    assert is_in_the_library(path, caplog)
    assert our_ids(load_tokenizer(path), texts) == library_ids(by_library(path), texts)


@pytest.mark.kernel
@pytest.mark.parametrize("name", IN_THE_LIBRARY)
def test_the_word_cache_spares_the_library_and_changes_nothing(tokenizer_files, name, monkeypatch):
    tokenizer = load_tokenizer(tokenizer_files[name])._tokenizer
    cached, texts = tokenizer.encoder, [*LINES[::10], "the ☃ and\t the☃  ☃\t", "\t", ""]
    plain = LibraryEncoder(tokenizer.file, tokenizer.special_ids.unk, may_cache=False)
    for _ in range(2):
        ours, theirs = cached.encode_texts(texts), plain.encode_texts(texts)
        assert (ours.per_line(), ours.unknown_words) == (theirs.per_line(), theirs.unknown_words)
    calls, encode = [], cached._encode
    monkeypatch.setattr(cached, "_encode", lambda *it, **by: calls.append(it) or encode(*it, **by))
    cached.encode_texts(["the and"])
    assert bool(calls) == (name == "uncached")


def test_dropout_is_left_out(tokenizer_files, tmp_path):
    path = changed(tokenizer_files["roberta"], tmp_path, lambda it: it["model"].update(dropout=0.5))
    assert our_ids(load_tokenizer(path), LINES) == our_ids(
        load_tokenizer(tokenizer_files["roberta"]), LINES
    )


def test_wordpiece_follows_google_and_takes_its_options(tokenizer_files):
    path = tokenizer_files["bert"]
    assert load_tokenizer(path).tokenize("a \ue000") == ["a", "[UNK]"]
    assert (
        FullTokenizer(path, True).tokenize("THE")
        == FullTokenizer(path).tokenize("the")
        != FullTokenizer(path).tokenize("THE")
    )
    with pytest.raises(BertDataError, match=r"this is Unigram.*only BERT's WordPiece"):
        FullTokenizer(tokenizer_files["xlmr"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-8"])
def test_a_file_may_have_any_name_and_layout(tokenizer_files, tmp_path, encoding):
    path = tokenizer_files["modern"]
    pretty = json.dumps(json.loads(path.read_text("utf-8")), indent=2).replace("\n", "\r\n")
    other = write(tmp_path / "Mine.JSON", pretty.encode(encoding))
    assert our_ids(load_tokenizer(other), LINES) == our_ids(load_tokenizer(path), LINES)


def test_the_special_tokens_of_a_folders_config_win(tmp_path):
    tokens = ["<s>", "<pad>", "</s>", "[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "<mask>"]
    write_vocab(tmp_path / "vocab.txt", tokens)
    assert load_tokenizer(tmp_path).encode_batch(["a"], ["a"])["input_ids"].tolist() == [
        [5, 8, 6, 8, 6]
    ]
    write(tmp_path / "special_tokens_map.json", json.dumps({"pad_token": {"content": "<pad>"}}))
    roles = {"cls_token": "<s>", "sep_token": "</s>", "tokenizer_class": "MPNetTokenizer"}
    write(tmp_path / "tokenizer_config.json", json.dumps(roles))
    batch = load_tokenizer(tmp_path).encode_batch(["a", "a a"], ["a", "a"])
    assert batch["input_ids"][0].tolist() == [0, 8, 2, 2, 8, 2, 1]
    assert "token_type_ids" not in batch


def test_a_config_with_no_class_that_disagrees_on_casing_is_reported(
    tokenizer_files, tmp_path, caplog
):
    shutil.copy(tokenizer_files["bert"], tmp_path)
    write(tmp_path / "tokenizer_config.json", '{"do_lower_case": true}')
    assert load_tokenizer(tmp_path).tokenize("The") == ["The"]
    assert "disagree on lower-casing" in caplog.text


def places_in(value, depth=4):
    keys = (
        list(value)
        if isinstance(value, dict)
        else range(len(value))
        if isinstance(value, list)
        else []
    )
    for key in keys[: 12 if isinstance(value, dict) and len(value) < 20 else 1] if depth else []:
        yield [key]
        yield from ([key, *rest] for rest in places_in(value[key], depth - 1))


@pytest.mark.parametrize("name", ["bert", "roberta", "first"])
def test_any_damage_gives_an_error_that_names_the_file(tokenizer_files, tmp_path, name):
    text = tokenizer_files[name].read_text("utf-8")
    damaged = ["", text[:9999], "[]", "{}", "version https://git-lfs.github.com/spec/v1"]
    for *parents, key in places_in(json.loads(text)):
        for value in None, -1, "x", [[]], {}:
            content = container = json.loads(text)
            for parent in parents:
                container = container[parent]
            container[key] = value
            damaged.append(json.dumps(content))
    refused = 0
    for content in damaged:
        try:
            load_tokenizer(write(tmp_path / "tokenizer.json", content)).encode_batch(["a ☃"], ["b"])
        except BertDataError as error:
            assert str(error).startswith(str(tmp_path))
            refused += 1
    assert refused > len(damaged) / 3


def test_options_of_another_family_are_refused(cli, tokenizer_files):
    options = ["tokenize", "--vocab", tokenizer_files["xlmr"]]
    assert (
        "--lower-case is for WordPiece" in cli(*options, "--lower-case", input="a", code=2).stderr
    )
    assert (
        "--style is for a vocab.json" in cli(*options, "--style", "gpt2", input="a", code=2).stderr
    )


def test_a_template_with_no_pairs_refuses_them(tokenizer_files, tmp_path):
    def single_only(content):
        content["post_processor"]["pair"] = [
            {"Sequence": {"id": id_, "type_id": 0}} for id_ in "AB"
        ]

    with pytest.raises(UsageError, match="no template for pairs"):
        load_tokenizer(changed(tokenizer_files["albert"], tmp_path, single_only)).encode_batch(
            ["a"], ["b"]
        )
