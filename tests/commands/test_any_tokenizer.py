"""The pipeline and its tools, with each kind of tokenizer."""

import json
import re
import shutil

import numpy as np
import pytest
from small_tokenizers import IN_KERNELS, IN_THE_LIBRARY, by_library, changed, library_ids
from support import ENGLISH, KOREAN, SAMPLES, load_all, shard_bytes, true_ids, write

from bert_data import (
    BertDataError,
    UsageError,
    create_pretraining,
    encode,
    load_tokenizer,
    open_dataset,
)
from bert_data.inspection.validation import find_violations
from bert_data.shards.shard_set import find_shards
from bert_data.tokenizers.files.loading import open_tokenizer

pytestmark = pytest.mark.slow

every_kind = pytest.mark.parametrize("name", IN_KERNELS + IN_THE_LIBRARY)
NO_PREFIX = ("roberta", "modern", "digits", "llama3", "qwen2", "gemma")
DOCUMENTS = [each for path in SAMPLES for each in path.read_text("utf-8").strip().split("\n\n")]


def special_ids(path):
    added = by_library(path).get_added_tokens_decoder()
    return [id_ for id_, token in added.items() if token.special]


def rows_of(folder):
    batch = load_all(folder)
    return [
        ids[mask == 1].tolist()
        for ids, mask in zip(true_ids(batch), batch["input_mask"], strict=True)
    ]


# With the two others, a sentence's first or last token depends on its neighbour.
@pytest.mark.parametrize("name", [*IN_KERNELS, "words", "first"])
def test_a_document_is_the_librarys_row_for_its_running_text(cli, tokenizer_files, tmp_path, name):
    path = tokenizer_files[name]
    create_pretraining(SAMPLES, path, tmp_path, objective="mlm", max_seq_length=4096, dupe_factor=1)
    theirs = by_library(path)
    space = " " * (name in NO_PREFIX)
    expected = [theirs.encode(space + each.replace("\n", " ")).ids for each in DOCUMENTS]
    assert sorted(rows_of(tmp_path)) == sorted(expected)
    cli("validate", tmp_path)


@pytest.mark.parametrize(
    "name", ["modern", "xlmr", "digits", "llama3", "mmbert", "deberta", "numbers"]
)
def test_verbatim_gives_the_librarys_ids(tokenizer_files, tmp_path, name):
    texts = ["def f():\r\n\tif x:\n        return  '한' \n\n", " e\u0301 \n ", *DOCUMENTS[:2]]
    corpus = write(tmp_path / "a.jsonl", "".join(json.dumps({"text": t}) + "\n" for t in texts))
    options = {"objective": "mlm", "max_seq_length": 4096, "dupe_factor": 1, "verbatim": True}
    create_pretraining(corpus, tokenizer_files[name], tmp_path / "out", **options)
    expected = library_ids(by_library(tokenizer_files[name]), texts)
    assert sorted(row[1:-1] for row in rows_of(tmp_path / "out")) == sorted(expected)


@every_kind
@pytest.mark.parametrize("objective", ["nsp", "electra"])
def test_pairs_are_in_the_tokenizers_template(cli, tokenizer_files, tmp_path, name, objective):
    path = tokenizer_files[name]
    options = {
        "objective": objective,
        "dupe_factor": 2,
        "mask_token_prob": 0.2,
        "random_token_prob": 0.8,
    }
    create_pretraining(SAMPLES, path, tmp_path, **options)
    theirs, batch = by_library(path), load_all(tmp_path)
    unknown = [theirs.token_to_id(token) or -1 for token in ("[UNK]", "<unk>")]
    special = np.setdiff1d(special_ids(path), unknown)
    pair, single = theirs.encode("the", "the"), theirs.encode("the")
    frames = [[id_ for id_ in each.ids if id_ in special] for each in (pair, single)]
    for row in rows_of(tmp_path):
        assert [id_ for id_ in row if id_ in special] in frames[: 1 + (objective == "electra")]
    assert batch["segment_ids"].any() == any(pair.type_ids)

    shown = batch["input_ids"][batch["input_ids"] != true_ids(batch)]
    [mask] = set(shown) & set(special_ids(path))  # So no random token is a special one.
    assert theirs.id_to_token(mask) == (
        "<mask>" if frames[0][0] == theirs.token_to_id("<s>") else "[MASK]"
    )
    cli("validate", tmp_path)
    cli("validate", tmp_path / "train-*")
    assert re.search(r"\nA  .*\nB  ", cli("inspect", tmp_path).stdout)
    assert open_dataset(tmp_path).stats()["masked_share"] == pytest.approx(0.2, abs=0.03)


def test_validate_knows_robertas_two_separators(tokenizer_files, tmp_path):
    create_pretraining(ENGLISH, tokenizer_files["roberta"], tmp_path, masking="none", dupe_factor=1)
    rows = {
        (0, 9, 2, 2, 9, 2): None,
        (0, 9, 2, 9, 9, 2): "only one [SEP] parts its segments",
        (0, 2, 2, 9, 9, 2): "a segment is empty",
        (0, 9, 9, 2, 2, 2): "a segment is empty",
        (0, 9, 9, 9, 9, 2): "it does not have two [SEP]s",
    }
    ids = np.array([*rows])
    batch = {
        "input_ids": ids,
        "input_mask": ids * 0 + 1,
        "segment_ids": ids * 0,
        "next_sentence_labels": ids[:, :1],
    }
    found = find_violations(batch, find_shards(tmp_path, None, None))
    assert [found.get(row) for row in range(len(rows))] == [*rows.values()]


@pytest.mark.parametrize("name", ["roberta", "modern", "xlmr", "albert", "first"])
def test_the_letters_of_a_word_are_predicted_together(tokenizer_files, tmp_path, name):
    options = {"objective": "mlm", "masking": "whole-word", "dupe_factor": 2, "max_seq_length": 256}
    create_pretraining(SAMPLES, tokenizer_files[name], tmp_path, **options)
    theirs, batch = by_library(tokenizer_files[name]), load_all(tmp_path)
    goes_on = 0
    for row, positions in zip(rows_of(tmp_path), batch["masked_lm_positions"], strict=True):
        for at in range(2, len(row) - 1):
            before, piece = map(theirs.id_to_token, row[at - 1 : at + 1])
            if re.fullmatch("[a-z]{2}", before[-1] + piece[0]):
                assert (at in positions) == (at - 1 in positions)
                goes_on += at in positions
    assert goes_on > 100


@pytest.mark.parametrize("name", ["modern", "xlmr", "albert", "words"])
def test_weights_find_their_words(tokenizer_files, tmp_path, name):
    corpus = write(tmp_path / "text", "of The x to The y in The z\n" * 99)
    weights = write(tmp_path / "weights", "The 0")
    path = tokenizer_files[name]
    create_pretraining(
        corpus, path, tmp_path / "out", objective="mlm", mask_weights=weights, max_unk_rate=1
    )
    [ids] = library_ids(by_library(path), [" The"])
    predicted = load_all(tmp_path / "out")["masked_lm_ids"]
    assert ids[-1] not in predicted and len(np.unique(predicted)) > 3


def test_words_are_not_guessed_where_tokens_do_not_show_them(tokenizer_files, tmp_path):
    def with_endings(content):
        content["model"]["end_of_word_suffix"] = "</w>"

    path = changed(tokenizer_files["roberta"], tmp_path, with_endings)
    with pytest.raises(UsageError, match="do not show where a word starts"):
        create_pretraining(ENGLISH, path, tmp_path / "out", masking="span")


@every_kind
def test_a_store_and_an_output_folder_keep_the_tokenizer(tokenizer_files, tmp_path, name):
    create_pretraining(SAMPLES, tokenizer_files[name], tmp_path / "a", dupe_factor=1)
    encode(SAMPLES, tmp_path / "a", tmp_path / "store")
    create_pretraining(tmp_path / "store", tokenizer_files[name], tmp_path / "b", dupe_factor=1)
    assert shard_bytes(tmp_path / "a") == shard_bytes(tmp_path / "b")
    assert json.loads((tmp_path / "a/tokenizer.json").read_text("utf-8"))["truncation"] is None


@every_kind
@pytest.mark.peers
def test_the_output_folder_loads_in_transformers(tokenizer_files, tmp_path, name):
    from transformers import AutoTokenizer

    create_pretraining(SAMPLES, tokenizer_files[name], tmp_path, dupe_factor=1)
    loaded = AutoTokenizer.from_pretrained(tmp_path)
    found, expected = (
        loaded(*DOCUMENTS[:2]),
        load_tokenizer(tokenizer_files[name]).encode_batch(*[[it] for it in DOCUMENTS[:2]]),
    )
    assert found.input_ids == expected["input_ids"][0].tolist()
    assert loaded.mask_token_id in load_all(tmp_path)["input_ids"]


def test_a_store_gives_a_model_no_limit_that_it_did_not_have(tokenizer_files, tmp_path, caplog):
    model = shutil.copytree(tokenizer_files["modern"].parent, tmp_path / "model")
    own = {"model_type": "modernbert", "vocab_size": 2048, "max_position_embeddings": 8192}
    write(model / "config.json", json.dumps(own))
    encode(ENGLISH, model, tmp_path / "store")
    create_pretraining(tmp_path / "store", output_dir=tmp_path / "out", recipe="modernbert")
    assert open_tokenizer(tmp_path / "store").model_max_length is None
    assert open_tokenizer(tmp_path / "out").model_max_length == 1024
    assert not caplog.messages


def test_the_model_config_is_the_models_own(tokenizer_files, tmp_path, caplog):
    model = shutil.copytree(tokenizer_files["modern"].parent, tmp_path / "model")
    own = {"model_type": "modernbert", "vocab_size": 2048, "max_position_embeddings": 64}
    write(model / "config.json", json.dumps(own))
    encode(ENGLISH, model, tmp_path / "store")
    create_pretraining(tmp_path / "store", output_dir=tmp_path / "out", dupe_factor=1)
    for name in "bert_config.json", "config.json":
        assert json.loads((tmp_path / "out" / name).read_text()) == own
    assert "its model takes 64 tokens at most" in caplog.text

    write(model / "config.json", json.dumps(own | {"vocab_size": 1000}))
    manifest = create_pretraining(ENGLISH, model, tmp_path / "grown", dupe_factor=1)
    size = json.loads((tmp_path / "grown/bert_config.json").read_text())["vocab_size"]
    assert size == manifest["vocabulary"]["size"] and "only 1,000 rows" in caplog.text


def test_another_programs_files_are_left_alone(cli, tokenizer_files, tmp_path, caplog):
    for name, other in ("bert", "tokenizer.json"), ("xlmr", "vocab.txt"):
        path = write(tmp_path / name / other, "theirs")
        create_pretraining(ENGLISH, tokenizer_files[name], tmp_path / name, overwrite=True)
        assert path.read_text() == "theirs" and f"holds a {other}" in caplog.text
        cli("validate", tmp_path / name)


def test_a_tokenizer_with_no_template_gets_berts(tokenizer_files, tmp_path, caplog):
    for name in "bert", "albert":
        bare = changed(
            tokenizer_files[name], tmp_path / name, lambda it: it.update(post_processor=None)
        )
        for out, vocab in ("a", bare), ("b", tokenizer_files[name]):
            create_pretraining(ENGLISH, vocab, tmp_path / name / out, dupe_factor=1)
        assert shard_bytes(tmp_path / name / "a") == shard_bytes(tmp_path / name / "b")
        assert by_library(tmp_path / name / "a/tokenizer.json").encode("").tokens == [
            "[CLS]",
            "[SEP]",
        ]
        assert f"{bare}: has no post_processor" in caplog.text


def test_a_template_of_another_shape_is_refused(tokenizer_files, tmp_path):
    path = changed(
        tokenizer_files["albert"], tmp_path, lambda it: it["post_processor"]["single"].pop(0)
    )
    with pytest.raises(BertDataError, match=r"its rows are not `\[CLS\] text \[SEP\]`"):
        create_pretraining(ENGLISH, path, tmp_path / "out", objective="mlm")


def test_unknown_characters_are_named(tokenizer_files, tmp_path):
    corpus = write(tmp_path / "text", "the ☃☂ the ☃☂ ☃☂\n" * 9)
    for name in "xlmr", "words":
        with pytest.raises(
            BertDataError,
            match=r"\[UNK\], most often for '?☃☂.* lacks their characters.*`vocab extend`",
        ):
            create_pretraining(corpus, tokenizer_files[name], tmp_path / "out", objective="mlm")


def test_byte_level_korean_reads_as_hangul(cli, tmp_path):
    cli(
        "build-vocab",
        ENGLISH,
        "--algorithm",
        "byte-bpe",
        "--vocab-size",
        400,
        "--output-dir",
        tmp_path / "v",
    )
    options = {"objective": "mlm", "max_seq_length": 4096, "dupe_factor": 1}
    create_pretraining(KOREAN, tmp_path / "v", tmp_path / "plain", masking="none", **options)
    instance = open_dataset(tmp_path / "plain")[0]
    text = re.sub(r"</?s>", "", repr(instance).split("\n")[1][3:]).strip()
    assert text in KOREAN.read_text("utf-8").replace("\n", " ") and len(text) > 100
    assert "0x" not in instance._repr_html_().partition("</style>")[2]

    create_pretraining(KOREAN, tmp_path / "v", tmp_path / "masked", **options)
    shown = {each.true_token for each in open_dataset(tmp_path / "masked")[0].predictions}
    assert all(re.fullmatch(r"(##)?([^#…]+)", token) for token in shown)
    assert any("<0x" in token for token in shown) and any(
        re.search("[가-힣]", token) for token in shown
    )


@pytest.mark.parametrize("name", ["roberta", "xlmr"])
def test_vocab_report_prints_pieces_as_text(cli, tokenizer_files, tmp_path, name):
    text = write(tmp_path / "text.txt", "thezqj\n")
    printed = cli("vocab", "report", text, "--vocab", tokenizer_files[name]).stdout
    assert "the·z·q·j" in printed and "▁" in printed
    assert "##" not in printed and "Ġ" not in printed


def test_vocab_report_compares_families(cli, tokenizer_files):
    names = ["bert", "roberta", "xlmr", "words"]
    options = [part for name in names for part in ("--vocab", tokenizer_files[name])]
    results = json.loads(cli("vocab", "report", *SAMPLES, *options, "--json").stdout)
    lines = [" " + line for each in DOCUMENTS for line in each.split("\n")]
    for name, result in zip(names, results, strict=True):
        assert result["pieces"] == sum(
            map(len, library_ids(by_library(tokenizer_files[name]), lines))
        )
        assert result["words"] == results[0]["words"] and 0.3 < result["whole_word_share"] <= 1
    assert "Hangul" in cli("vocab", "report", *SAMPLES, *options).stdout


def test_an_extended_vocabulary_keeps_its_special_tokens(cli, tokenizer_files, tmp_path):
    cli("vocab", "extend", ENGLISH, "--vocab", tokenizer_files["mpnet"], "--output-dir", tmp_path)
    before, after = (load_tokenizer(each) for each in (tokenizer_files["mpnet"], tmp_path))
    assert len(after.vocab) > len(before.vocab)
    assert (
        after.encode_batch(["a"], ["a"])["input_ids"].tolist()
        == before.encode_batch(["a"], ["a"])["input_ids"].tolist()
    )
    assert (
        by_library(tmp_path / "tokenizer.json").encode("a", "a").ids
        == after.encode_batch(["a"], ["a"])["input_ids"][0].tolist()
    )
