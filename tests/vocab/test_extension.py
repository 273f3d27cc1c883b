"""`vocab extend` for every family, against Hugging Face's libraries."""

import json
import random
import string

import pytest
from hypothesis import given
from small_tokenizers import HARD, by_library, changed, hard_texts, library_ids, our_ids
from support import ENGLISH, KOREAN, write

from bert_data import build_vocab, create_pretraining, encode, load_tokenizer
from bert_data.readers.documents import as_one_line
from bert_data.vocab import held_out
from bert_data.vocab.counting import byte_level_words, count_pre_tokens

pytestmark = pytest.mark.slow

KINDS = [
    *["roberta", "modern", "digits", "prefixed", "llama3", "qwen2", "numbers"],
    *["mmbert", "gemma", "llama2", "llama2_first"],
    *["xlmr", "albert", "spaced", "deberta", "stripped", "first"],
]
LINES = [line for path in (ENGLISH, KOREAN) for line in path.read_text("utf-8").splitlines()]
TEXTS = [*LINES, *HARD, *" ".join(LINES[::5]).split(), "a|||IP_ADDRESS|||b aaa<b>", "𓀀 x𓀁y"]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def extend(cli, out):
    def run(vocab, *arguments, text=(ENGLISH, KOREAN), **options):
        arguments = [*text, "--vocab", vocab, "--output-dir", out, *arguments]
        return cli("vocab", "extend", *arguments, **options)

    return run


def read(path):
    return json.loads(path.read_text("utf-8"))


def statistics(folder):
    return read(folder / "vocab_manifest.json")["statistics"]


def assert_extends(old, new, count, texts=TEXTS):
    """Old ids stay, and so do the ids of each text that has no new token."""
    size = old.get_vocab_size()
    assert old.get_vocab().items() <= new.get_vocab().items()
    assert sorted(new.get_vocab().values()) == list(range(size + count))
    before, after = library_ids(old, texts), library_ids(new, texts)
    same = [pair for pair in zip(before, after, strict=True) if max(pair[1], default=0) < size]
    assert same and all(first == second for first, second in same)
    assert sum(map(len, after)) < sum(map(len, before))


@pytest.mark.parametrize("kind", KINDS)
def test_every_pipeline_is_extended(extend, tokenizer_files, out, kind):
    extend(tokenizer_files[kind], "--num-tokens", 150)
    old, new = by_library(tokenizer_files[kind]), by_library(out / "tokenizer.json")
    assert_extends(old, new, 150)
    assert our_ids(load_tokenizer(out), TEXTS) == library_ids(new, TEXTS)
    # Tokens that were learnt on other words than the tokenizer's own would never occur.
    used = {id_ for ids in library_ids(new, [f" {line}" for line in LINES]) for id_ in ids}
    assert sum(id_ >= old.get_vocab_size() for id_ in used) > 120


@pytest.mark.parametrize(("kind", "is_joined"), [("roberta", False), ("llama3", True)])
def test_words_are_those_of_the_own_pattern(
    extend, tokenizer_files, tmp_path, out, kind, is_joined
):
    text = write(tmp_path / "text.txt", "x(zqzq\n" * 9)
    extend(tokenizer_files[kind], text=[text])
    assert ("(zqzq" in statistics(out)["added"]) == is_joined


def test_a_word_of_many_documents_beats_one_that_one_repeats(
    extend, tokenizer_files, tmp_path, out
):
    text = write(tmp_path / "text.txt", "1zq\n" * 16 + "".join(f"\n{n}qj\n" for n in range(9)))
    extend(tokenizer_files["roberta"], "--num-tokens", 1, text=[text])
    assert statistics(out)["added"] == ["qj"]


def test_a_merge_never_makes_an_old_token(extend, tokenizer_files, tmp_path, out):
    def with_unreachable_token(content):
        content["model"]["vocab"]["zq"] = len(content["model"]["vocab"])

    base = changed(tokenizer_files["roberta"], tmp_path / "base", with_unreachable_token)
    extend(base, "--num-tokens", 1, text=[write(tmp_path / "text.txt", "1zq\n" * 16 + "1qj\n" * 5)])
    assert load_tokenizer(out).tokenize("zq") == ["z", "q"]
    assert statistics(out)["added"] == ["qj"]


@pytest.mark.parametrize("kind", ["xlmr", "mmbert"])
def test_missing_characters_are_added(extend, tokenizer_files, tmp_path, out, kind):
    extend(tokenizer_files[kind], text=[write(tmp_path / "text.txt", "აბგ, აბგ.\n" * 9)])
    assert load_tokenizer(out).tokenize("აბგ,") == ["▁აბგ", ","]


def test_the_score_of_an_unknown_character_stays(extend, tokenizer_files, out):
    extend(tokenizer_files["spaced"], "--num-tokens", 2000, "--min-frequency", 1)
    paths = tokenizer_files["spaced"], out / "tokenizer.json"
    old, new = (read(path)["model"]["vocab"] for path in paths)
    assert new[: len(old)] == old
    assert min(score for _, score in new) == min(score for _, score in old)


def test_an_added_token_that_would_match_more_is_named(extend, tokenizer_files, tmp_path):
    def as_single_word(content):
        content["added_tokens"][-2]["single_word"] = True

    base = changed(tokenizer_files["spaced"], tmp_path / "base", as_single_word)
    assert "added token 'aaa' becomes a piece" in extend(base, "--num-tokens", 5).stderr


def test_the_slots_of_byte_level_bpe_are_filled(extend, tmp_path, out):
    build_vocab(ENGLISH, tmp_path / "base", algorithm="byte-bpe", vocab_size=400, unused=7)
    extend(tmp_path / "base")
    old, new = (load_tokenizer(folder).vocab for folder in (tmp_path / "base", out))
    assert len(new) == 400
    assert dict(old.items() - new.items()).keys() == {f"[unused{n}]" for n in range(7)}


@pytest.mark.parametrize(
    ("kind", "options", "code", "message"),
    [
        ("words", [], 1, "is WordLevel, which cannot be extended"),
        ("roberta", ["--protect", "<url>"], 2, "--protect is for WordPiece"),
    ],
)
def test_refusals(extend, tokenizer_files, out, kind, options, code, message):
    assert message in extend(tokenizer_files[kind], *options, code=code).stderr
    assert not out.exists()


def test_bpe_that_marks_the_ends_of_words_is_refused(extend, tokenizer_files, tmp_path):
    def with_suffix(content):
        content["model"]["end_of_word_suffix"] = "</w>"

    base = changed(tokenizer_files["roberta"], tmp_path / "base", with_suffix)
    assert "mark the end or the rest of a word" in extend(base, code=1).stderr


@pytest.mark.peers
@pytest.mark.parametrize(
    ("kind", "model_type", "as_lists"),
    [
        ("bert", "bert", False),
        ("roberta", "roberta", False),
        ("roberta", "roberta", True),
        ("modern", "modernbert", False),
        ("xlmr", "xlm-roberta", False),
    ],
)
def test_the_config_and_the_ids_reach_stores_and_shards(
    extend, tokenizer_files, tmp_path, out, kind, model_type, as_lists
):
    from transformers import AutoTokenizer

    base = tmp_path / "base"
    config = {"model_type": model_type, "vocab_size": 2000, "hidden_size": 24}
    write(base / "config.json", json.dumps(config))
    write(base / "tokenizer_config.json", json.dumps({"do_lower_case": False}))
    if as_lists:
        by_library(tokenizer_files[kind]).model.save(str(base))
    else:
        write(base / "tokenizer.json", tokenizer_files[kind].read_bytes())
    extend(base, "--num-tokens", 100)
    encode(ENGLISH, out, tmp_path / "store")
    create_pretraining(tmp_path / "store", output_dir=tmp_path / "shards", dupe_factor=1)
    size, ids = len(load_tokenizer(base).vocab) + 100, our_ids(load_tokenizer(out), LINES)
    for folder in out, tmp_path / "store", tmp_path / "shards":
        assert read(folder / "config.json") == config | {"vocab_size": size}
        theirs = AutoTokenizer.from_pretrained(folder)
        assert theirs.bos_token == AutoTokenizer.from_pretrained(base).bos_token
        assert len(theirs) == size and theirs(LINES, add_special_tokens=False).input_ids == ids


@pytest.mark.parametrize("kind", ["bert", "roberta", "xlmr"])
@pytest.mark.parametrize("max_bytes", [300, 1 << 20])
def test_the_gain_is_on_documents_that_taught_nothing(
    cli, extend, tokenizer_files, tmp_path, out, monkeypatch, kind, max_bytes
):
    """Each document has a word of its own, which is one token only if it was trained on."""
    monkeypatch.setattr(held_out, "MAX_BYTES", max_bytes)
    words = ["".join(random.Random(n).choices(string.ascii_lowercase, k=9)) for n in range(40)]
    documents = {word: f"{word} {word} {word}\nthe zqzq\n\n" for word in words}
    text = write(tmp_path / "text.txt", "".join(documents.values()) * 2)
    printed = extend(tokenizer_files[kind], text=[text]).stdout
    extended = load_tokenizer(out)
    unseen = [word for word in words if len(extended.tokenize(f" {word}")) > 1]
    assert len(unseen) == statistics(out)["held_out_documents"] == (3 if max_bytes == 300 else 4)

    text = write(tmp_path / "unseen.txt", "".join(map(documents.get, unseen)))
    report = cli(
        "vocab", "report", text, "--vocab", tokenizer_files[kind], "--vocab", out, "--json"
    )
    before, after = (each["cost"] for each in json.loads(report.stdout))
    assert f"held-out documents: from {before:,} to {after:,} pieces" in printed


def test_one_document_gives_no_gain_to_print(extend, tokenizer_files, tmp_path):
    text = write(tmp_path / "text.txt", "zqzq zqzq\n")
    assert "not measured" in extend(tokenizer_files["roberta"], text=[text]).stdout


@given(hard_texts)
def test_pre_tokens_end_before_each_run_of_spaces(text):
    expected = [""]
    for before, char in zip(" " + text, text, strict=False):
        if char == " " and before > " ":
            expected.append("")
        expected[-1] += char
    table = count_pre_tokens(as_one_line(text) + b"\n")
    counts = dict(zip(byte_level_words(table), table.counts.tolist(), strict=True))
    assert counts == {word: expected.count(word) for word in expected if word}


def test_text_without_spaces_is_counted_in_parts():
    assert count_pre_tokens(b"a" * 2500 + b"\n").lengths().tolist() == [1000, 500]


@pytest.mark.peers
@pytest.mark.parametrize(
    ("model", "most"), [("FacebookAI/roberta-base", 0.5), ("FacebookAI/xlm-roberta-base", 0.98)]
)
def test_published_models_gain_on_other_korean(extend, shared, pretrained, out, model, most):
    base = pretrained(model, "tokenizer.json", "config.json")
    extend(base, "--num-tokens", 4000, text=[shared("corpora/ko.txt")])
    other = shared("corpora/heldout/ko.txt")
    old, new = (len(load_tokenizer(vocab).encode_file(other).ids) for vocab in (base, out))
    assert new < most * old
    lines = other.read_text("utf-8").splitlines()[:200]
    paths = base / "tokenizer.json", out / "tokenizer.json"
    assert_extends(*map(by_library, paths), 4000, [*TEXTS, *lines])
