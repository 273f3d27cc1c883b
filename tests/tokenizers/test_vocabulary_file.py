"""Reading vocab.txt, and the rule that settles casing."""

import json

import pytest
from support import ENGLISH, SPECIALS, write, write_vocab

from bert_data import BertDataError, FullTokenizer, create_pretraining


@pytest.mark.parametrize(
    ("content", "ids"),
    [
        ("a\r\nb\r\n", {"a": 0, "b": 1}),
        ("\ufeffa\nb", {"a": 0, "b": 1}),
        ("a\n\u2028\nb\n", {"b": 2}),
        ("a\n\n\nb\n", {"b": 3}),
    ],
)
def test_an_id_is_a_line_number(tmp_path, caplog, content, ids):
    assert FullTokenizer(write(tmp_path / "vocab.txt", content)).vocab.items() >= ids.items()
    assert not caplog.text


def test_the_last_of_repeated_lines_wins_with_a_warning(tmp_path, caplog):
    tokenizer = FullTokenizer(write_vocab(tmp_path / "vocab.txt", "abac"))
    assert tokenizer.convert_tokens_to_ids("ac") == [2, 3]
    assert "line 1: 'a' stands again on line 3" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("<unk>\t0\n▁the\t-3.1\n", "vocab convert"),
        ("", "empty"),
        ("a\rb\r", "CR alone"),
        (b"a\nb\n\xe9\n", "line 3: not valid UTF-8"),
    ],
)
def test_other_files_are_refused(tmp_path, content, message):
    with pytest.raises(BertDataError, match=message):
        FullTokenizer(write(tmp_path / "vocab.txt", content))


@pytest.mark.parametrize("missing", SPECIALS)
def test_a_missing_special_token_is_found_before_the_corpus_is_read(tmp_path, missing):
    vocab = write_vocab(tmp_path / "vocab.txt", [*(t for t in SPECIALS if t != missing), "a"])
    with pytest.raises(BertDataError) as error:
        create_pretraining(write(tmp_path / "bad.txt", b"\xff"), vocab, tmp_path / "out")
    assert f"has no {missing}" in str(error.value)


@pytest.mark.parametrize(
    ("pieces", "config", "asked", "expected"),
    [
        (["a", "<S>", "[unused0]"], None, {}, (True, True)),
        (["a", "B"], None, {}, (False, False)),
        (["a", "é"], None, {}, (True, False)),
        (["a", "##한"], None, {}, (True, False)),
        (["a", "में"], None, {}, (True, False)),
        (["a"], {"do_lower_case": False}, {}, (False, False)),
        (["é"], {"do_lower_case": True, "strip_accents": None}, {}, (True, True)),
        (["B"], {"model_max_length": 512}, {}, (False, False)),
        (
            ["a"],
            {"do_lower_case": True, "strip_accents": False},
            {"do_lower_case": True},
            (True, False),
        ),
        (
            ["a"],
            {"do_lower_case": True, "strip_accents": True},
            {"do_lower_case": False},
            (False, False),
        ),
        (["B"], None, {"do_lower_case": True}, (True, True)),
        (["a"], None, {"strip_accents": False}, (True, False)),
    ],
)
def test_casing_comes_from_the_caller_then_the_config_then_the_pieces(
    tmp_path, pieces, config, asked, expected
):
    write_vocab(tmp_path / "vocab.txt", SPECIALS + pieces)
    if config:
        write(tmp_path / "tokenizer_config.json", json.dumps(config))
    basic = FullTokenizer(tmp_path, **asked).basic_tokenizer
    assert (basic.do_lower_case, basic.strip_accents) == expected


@pytest.mark.parametrize("config", ["{", "[]", '{"do_lower_case": "no"}'])
def test_a_damaged_config_is_named(tmp_path, config):
    write_vocab(tmp_path / "vocab.txt", SPECIALS)
    write(tmp_path / "tokenizer_config.json", config)
    with pytest.raises(BertDataError, match=r"tokenizer_config\.json"):
        FullTokenizer(tmp_path).encode_file(ENGLISH)


@pytest.mark.peers
@pytest.mark.parametrize(
    ("model", "lower_case"),
    [("uncased", True), ("cased", False), ("multilingual-cased", False), ("chinese", True)],
)
def test_casing_of_published_vocabularies(pretrained, caplog, model, lower_case):
    tokenizer = FullTokenizer(pretrained(f"google-bert/bert-base-{model}"))
    assert tokenizer.basic_tokenizer.do_lower_case is lower_case
    assert not [record for record in caplog.records if record.name.startswith("bert_data")]
