"""Masks by words are fair to every script, with every family of tokenizer."""

import json
import re

import numpy as np
import pytest
from multilingual import (
    SCRIPTS,
    documents_in_five_languages,
    first_characters,
    train_tokenizer,
    write_documents,
)
from support import ENGLISH, SPECIALS, is_predicted, load_all, true_ids, write, write_vocab

from bert_data import create_pretraining, open_dataset
from bert_data.tokenizers.files.loading import open_tokenizer

pytestmark = pytest.mark.slow

# The last covers only English well, so that a Korean word is up to twenty tokens.
FAMILIES = ["wordpiece", "bpe", "unigram", "english bpe"]
MASKINGS = ["token", "whole-word", "span"]
UNMASKED = {"objective": "mlm", "masking": "none", "dupe_factor": 1}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_documents(tmp_path_factory.mktemp("five") / "text", documents_in_five_languages())


@pytest.fixture(scope="module")
def tokenizers(tmp_path_factory, corpus):
    return {
        family: train_tokenizer(
            family.split()[-1],
            (ENGLISH if "english" in family else corpus).read_text("utf-8").splitlines(),
            tmp_path_factory.mktemp("tokenizer"),
        )
        for family in FAMILIES
    }


def dynamically_masked(folder, epochs, **options):
    pipeline = open_dataset(folder).to_tensorflow(10**5, shuffle=False, **options).repeat(epochs)
    batches = list(pipeline.as_numpy_iterator())
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def rates_by_script(batch, vocab):
    vocabulary = open_tokenizer(vocab)
    ids = true_ids(batch)
    is_text = ~np.isin(ids, vocabulary.special_ids)
    codes, flags = first_characters(ids[is_text].tolist(), vocabulary), is_predicted(batch)[is_text]
    return {
        name: flags[(codes >= first) & (codes <= last)].mean()
        for name, (first, last) in SCRIPTS.items()
    }


EVEN = pytest.approx(dict.fromkeys(SCRIPTS, 0.15), abs=0.02)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("masking", MASKINGS)
@pytest.mark.parametrize(
    "recipe", [{"random_next_from": "corpus"}, {"objective": "mlm", "pack": True}], ids=str
)
def test_stored_masks_predict_every_script_at_the_rate(
    corpus, tokenizers, tmp_path, family, masking, recipe
):
    create_pretraining(corpus, tokenizers[family], tmp_path, masking=masking, **recipe)
    assert rates_by_script(load_all(tmp_path), tokenizers[family]) == EVEN


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("masking", MASKINGS)
def test_dynamic_masks_do_too(tf, corpus, tokenizers, tmp_path, family, masking):
    create_pretraining(corpus, tokenizers[family], tmp_path, pack=True, **UNMASKED)
    batch = dynamically_masked(tmp_path, 8, masking=masking)
    assert rates_by_script(batch, tokenizers[family]) == EVEN


@pytest.mark.peers
@pytest.mark.parametrize(
    "model",
    [
        "google-bert/bert-base-multilingual-cased",
        "FacebookAI/roberta-base",
        "FacebookAI/xlm-roberta-base",
    ],
)
@pytest.mark.parametrize("masking", ["whole-word", "span"])
def test_real_text_is_predicted_at_the_rate(shared, tmp_path, model, masking):
    documents = shared("corpora/multi.txt").read_text("utf-8").split("\n\n")
    texts = [each[:3000] for each in documents if len(re.findall("[ぁ-んก-ฮ]", each)) > 100]
    texts += [shared(f"corpora/{it}.txt").read_text("utf-8")[:99_999] for it in ("en", "ko", "zh")]
    text = write(tmp_path / "text", "\n\n".join(texts))
    options = {"objective": "mlm", "pack": True, "masking": masking, "dupe_factor": 3}
    create_pretraining(text, model, tmp_path / "out", **options)
    assert rates_by_script(load_all(tmp_path / "out"), model) == EVEN


@pytest.mark.parametrize("family", FAMILIES)
def test_unspaced_text_is_not_masked_a_clause_at_a_time(corpus, tokenizers, tmp_path, family):
    text = write(tmp_path / "text", re.sub("[^ก-ฮ一-鿿，。\n]", "", corpus.read_text("utf-8")))
    options = {"objective": "mlm", "masking": "whole-word", "max_seq_length": 512}
    create_pretraining(text, tokenizers[family], tmp_path / "out", max_unk_rate=1, **options)
    flags = is_predicted(load_all(tmp_path / "out"))
    mean_run = flags.sum() / (flags[:, 1:] & ~flags[:, :-1]).sum()
    assert mean_run < (4 if family == "english bpe" else 1.5)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_weight_finds_its_word_in_unspaced_text_and_after_punctuation(
    tokenizers, tmp_path, family
):
    text = write(tmp_path / "text", "ก七ข (the) of\n" * 200 + "\nthe of\n" * 200)
    weights = write(tmp_path / "weights", "七 0\nthe 0\n")
    options = {"objective": "mlm", "masking": "whole-word", "mask_weights": weights}
    create_pretraining(text, tokenizers[family], tmp_path / "out", verbatim=True, **options)
    hidden = open_tokenizer(tokenizers[family]).join_tokens(
        load_all(tmp_path / "out")["masked_lm_ids"].ravel().tolist()
    )
    assert "of" in hidden and "the" not in hidden


@pytest.fixture
def one_word_documents(tmp_path):
    pieces = ["un", "##aff", "##able", "재미", "##있", "##었", "##습니다"]
    vocab = write_vocab(tmp_path / "vocab.txt", SPECIALS + pieces)
    return write(tmp_path / "text", "재미있었습니다\n\nunaffable\n"), vocab


@pytest.mark.parametrize("masking", ["whole-word", "span"])
@pytest.mark.parametrize("pack", [False, True])
@pytest.mark.parametrize("cap", [None, 1])
def test_every_row_has_a_prediction(tf, cli, one_word_documents, tmp_path, masking, pack, cap):
    masks = {"masking": masking, "max_predictions_per_seq": cap}
    options = {"objective": "mlm", "pack": pack, "lower_case": False, "max_seq_length": 32}
    create_pretraining(*one_word_documents, tmp_path / "stored", **options, **masks)
    create_pretraining(*one_word_documents, tmp_path / "plain", **options | UNMASKED)
    for batch in load_all(tmp_path / "stored"), dynamically_masked(tmp_path / "plain", 9, **masks):
        assert batch["masked_lm_weights"][:, 0].all()
    cli("validate", tmp_path / "stored")


def test_validate_finds_a_row_with_no_prediction(cli, one_word_documents, tmp_path):
    """Google's script leaves such rows, and so does `compat`."""
    text, vocab = one_word_documents
    flags = ["--do_whole_word_mask", "--nodo_lower_case", f"--vocab_file={vocab}"]
    cli("compat", f"--input_file={text}", f"--output_file={tmp_path}/a.tfrecord", *flags)
    result = cli("validate", tmp_path / "a.tfrecord", code=1)
    assert "nothing in it is predicted" in result.output


def test_a_store_that_knows_only_of_spaces_gives_the_same_words(corpus, tokenizers, tmp_path, cli):
    """As the stores of release 0.2.0 do, whose bits this checks that a new one still has."""
    cli("encode", corpus, "--vocab", tokenizers["unigram"], "--output-dir", tmp_path / "store")
    ids = np.fromfile(tmp_path / "store" / "corpus_text_sentence.bin", np.uint16)
    bits = np.unpackbits(np.load(tmp_path / "store" / "word_starts.npy"), bitorder="little")
    assert (bits[: len(ids)] == open_tokenizer(tokenizers["unigram"]).starts_word[ids]).all()
    create_pretraining(tmp_path / "store", output_dir=tmp_path / "out", masking="whole-word")
    assert rates_by_script(load_all(tmp_path / "out"), tokenizers["unigram"]) == EVEN


def test_tokens_per_word_counts_the_same_words(tokenizers, corpus, tmp_path, cli):
    text = write(tmp_path / "text", re.sub("[^一-鿿，。\n]", "", corpus.read_text("utf-8")))
    cli("encode", text, "--vocab", tokenizers["unigram"], "--output-dir", tmp_path / "store")
    [source] = json.loads(cli("stats", tmp_path / "store", "--json").stdout)["sources"]
    assert 1 <= source["tokens_per_word"] < 1.1
