"""Whole words, spans, weights, and masking as the data is read."""

import random
from collections import Counter
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    SAMPLES,
    SPECIALS,
    is_predicted,
    is_within_sampling_error,
    load_all,
    shard_bytes,
    true_ids,
    write,
    write_vocab,
)

from bert_data import BasicTokenizer, BertDataError, UsageError, create_pretraining, open_dataset
from bert_data.config.settings import TokenizerSettings
from bert_data.tokenizers.wordpiece.tokenizer import BertTokenizer


def splits_a_word(batch, continues):
    flags, ids = is_predicted(batch), true_ids(batch)
    return (continues[:, 1:] & (ids[:, :-1] > 3) & (flags[:, 1:] != flags[:, :-1])).any()


def has_hashes(batch, vocab):
    tokens = (vocab / "vocab.txt").read_text("utf-8").split("\n")
    return np.array([token.startswith("##") for token in tokens])[true_ids(batch)]


@pytest.fixture
def from_words(tmp_path):
    """Shards of random text made of these words."""

    def create(words, pieces, joiner=" ", **options):
        draw = random.Random(0)
        text = "\n".join(joiner.join(draw.choices(words, k=20)) for _ in range(1500))
        corpus, vocab = (
            write(tmp_path / "text", text),
            write_vocab(tmp_path / "vocab", SPECIALS + pieces),
        )
        options = {"objective": "mlm", "overwrite": True, "lower_case": False} | options
        create_pretraining(corpus, vocab, tmp_path / "out", **options)
        return load_all(tmp_path / "out")

    return create


@pytest.mark.parametrize("masking", ["token", "whole-word", "span"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_rate_and_shares_hold_and_words_stay_whole(
    cli, sample_vocab, tmp_path, masking, is_weighted
):
    weights = write(tmp_path / "weights.txt", "the 0.1\nof 20\n사람 5\n") if is_weighted else None
    options = {"mask_token_prob": 0.6, "random_token_prob": 0.3, "mask_weights": weights}
    create_pretraining(SAMPLES, sample_vocab, tmp_path / "out", masking=masking, **options)
    batch, stats = load_all(tmp_path / "out"), open_dataset(tmp_path / "out").stats()
    assert splits_a_word(batch, has_hashes(batch, sample_vocab)) == (masking == "token")
    assert stats["masking_rate"] == pytest.approx(0.15, abs=0.002) and not stats["warnings"]
    assert (stats["masked_share"], stats["random_share"]) == pytest.approx((0.6, 0.3), abs=0.025)
    cli("validate", tmp_path / "out")


def test_spaces_are_the_word_boundaries_of_segmented_chinese(from_words, caplog):
    words, pieces = ["北京", "大学生", "的", "。"], [*"北京大学生的。"]
    plain = from_words(words, pieces)
    batch = from_words(words, pieces, masking="whole-word", schema="albert")
    continues = np.isin(true_ids(batch), [6, 8, 9])
    assert (true_ids(batch) == true_ids(plain)).all()
    assert splits_a_word(plain, continues) and not splits_a_word(batch, continues)
    assert (batch["token_boundary"] == batch["input_mask"] & ~continues).all()
    assert not caplog.text

    batch = from_words(words, pieces, joiner="", masking="whole-word", schema="albert")
    assert "no spaces between words" in caplog.text
    assert (batch["token_boundary"] == batch["input_mask"]).all()


def test_span_lengths_are_geometric_and_a_span_has_one_outcome(from_words):
    """Long instances, since the last span of each is cut to fit."""
    batch = from_words(["a"], ["a", "b"], masking="span", max_seq_length=8192, dupe_factor=20)
    lengths = Counter()
    for flags, ids in zip(is_predicted(batch), batch["input_ids"], strict=True):
        for is_span, run in groupby(zip(flags, ids == 4, strict=True), key=lambda x: x[0]):
            if is_span:
                [(_, length)] = Counter(run).items()
                lengths[length] += 1
    assert set(lengths) == set(range(1, 11))
    for length, count in lengths.items():
        share = 0.2 * 0.8 ** (length - 1) / (1 - 0.8**10)
        assert is_within_sampling_error(count, lengths.total(), share)


def test_words_are_predicted_in_proportion_to_their_weights(from_words, tmp_path):
    weights = write(tmp_path / "weights", "\ufeffb\t3\r\n\r\nc 0.5\r\nd 0\r\nbb 99")
    options = {"mask_weights": weights, "max_predictions_per_seq": 1, "dupe_factor": 60}
    counts = np.bincount(
        from_words([*"abcd"], [*"abcd"], **options)["masked_lm_ids"][:, 0], minlength=9
    )
    for count, weight in zip(counts[5:], [1, 3, 0.5, 0], strict=True):
        assert count / counts.sum() == pytest.approx(weight / 4.5, abs=0.015)
    assert counts[8] == 0


def test_a_korean_stem_counts_where_it_starts_a_word(from_words, tmp_path):
    words = ["학교에서", "학교는", "대학교", "학생", "cats"]
    pieces = ["학교에", "##서", "학교", "##는", "대", "##학교", "학생", "cat", "##s"]
    batch = from_words(words, pieces, mask_weights=write(tmp_path / "weights", "학교 0\ncat 0\n"))
    predicted = {pieces[id_ - 5] for id_ in batch["masked_lm_ids"].flat if id_}
    assert set(pieces) - predicted == {"학교에", "학교"}


@pytest.mark.parametrize(
    "line", ["word", "word,2", "word 1,5", "word -1", "word nan", "word weight"]
)
def test_a_bad_weights_file_is_named(from_words, tmp_path, line):
    with pytest.raises(BertDataError, match="weights, line 2"):
        from_words(["a"], ["a"], mask_weights=write(tmp_path / "weights", f"a 1\n{line}\n"))


def test_a_stem_is_whole_syllables_even_in_jamo(from_words, tmp_path):
    pieces, weights = ["\u1109\u1161", "\u1109\u1161\u11ab"], write(tmp_path / "weights", "사 0")
    batch = from_words(["사", "산"], pieces, mask_weights=weights, strip_accents=True)
    assert set(batch["masked_lm_ids"].flat) == {0, 6}


def test_weights_are_the_same_however_the_store_is_divided_or_read(
    sample_vocab, tmp_path, monkeypatch
):
    weights = write(tmp_path / "weights", "the 0\nof the 9\n있다 5\n")
    options = {"mask_weights": weights, "cross_documents": True, "objective": "mlm"}
    create_pretraining(SAMPLES, sample_vocab, tmp_path / "whole", **options)
    monkeypatch.setattr("bert_data.store.token_store._FEWEST_TOKENS", 500)
    monkeypatch.setattr("bert_data.sampling.masking.weighing._TOKENS_AT_ONCE", 100)
    monkeypatch.setattr("bert_data.store.gathering.fits_in_memory", lambda store: False)
    create_pretraining(SAMPLES, sample_vocab, tmp_path / "divided", **options)
    assert shard_bytes(tmp_path / "whole") == shard_bytes(tmp_path / "divided")


@given(word=st.text(st.characters(max_codepoint=0xFF), max_size=8), lower_case=st.booleans())
def test_a_weighted_word_is_split_as_the_basic_tokenizer_does(word, lower_case):
    tokenizer = BertTokenizer(SPECIALS, "test").with_options(TokenizerSettings(lower_case))
    parts = BasicTokenizer(lower_case).tokenize(word)
    assert tokenizer.word_bytes([word]) == ["".join(f" {part}" for part in parts).encode()]


def test_other_weights_are_another_recipe(from_words, tmp_path):
    from_words(["a"], ["a"], mask_weights=write(tmp_path / "weights", "a 1\n"))
    with pytest.raises(BertDataError, match="mask weights changed"):
        from_words(["a"], ["a"], mask_weights=write(tmp_path / "weights", "a 2\n"), overwrite=False)


@pytest.fixture(scope="module")
def unmasked(tmp_path_factory, sample_vocab):
    folder = tmp_path_factory.mktemp("unmasked")
    create_pretraining(SAMPLES, sample_vocab, folder, masking="none", dupe_factor=2)
    return open_dataset(folder)


def one_epoch(pipeline):
    batches = list(pipeline.as_numpy_iterator())
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


@pytest.mark.parametrize("masking", ["token", "whole-word", "span"])
@pytest.mark.slow
def test_tensorflow_masks_afresh_and_reproducibly(unmasked, sample_vocab, masking):
    def pipeline(batch_size=50, **options):
        return unmasked.to_tensorflow(batch_size, shuffle=False, masking=masking, **options)

    twice = pipeline()
    first, second = one_epoch(twice), one_epoch(twice)
    [stored] = unmasked.batches(10**6)
    assert (true_ids(first) == true_ids(second)).all() and (
        true_ids(first) == stored["input_ids"]
    ).all()
    assert first["masked_lm_weights"].sum() / first["input_mask"].sum() == pytest.approx(
        0.15, abs=0.003
    )
    assert splits_a_word(first, has_hashes(first, sample_vocab)) == (masking == "token")
    ids = first["input_ids"]
    assert (ids != second["input_ids"]).any(axis=1).mean() > 0.95
    assert (one_epoch(pipeline(7))["input_ids"] == ids).all()
    assert (one_epoch(pipeline(seed=1))["input_ids"] != ids).any()
    assert (one_epoch(pipeline(epoch=1))["input_ids"] == second["input_ids"]).all()
    assert (one_epoch(pipeline().repeat(2))["input_ids"][len(ids) :] == second["input_ids"]).all()


@pytest.mark.parametrize(
    "options",
    [{}, {"schema": "albert"}, {"format": "parquet"}, {"format": "mds", "pack": True}],
    ids=str,
)
@pytest.mark.slow
def test_dynamic_masks_keep_the_words_of_segmented_text(cli, from_words, tmp_path, options):
    from_words(["北京", "的"], [*"北京的"], masking="none", dupe_factor=1, **options)
    cli("validate", tmp_path / "out")
    weights = write(tmp_path / "weights", "的 0")
    batch = one_epoch(
        open_dataset(tmp_path / "out").to_tensorflow(masking="whole-word", mask_weights=weights)
    )
    assert not splits_a_word(batch, true_ids(batch) == 6)
    assert set(batch["masked_lm_ids"].flat) == {0, 5, 6}
    assert ("token_boundary" in batch) == ("schema" in options)


def test_unsegmented_text_gets_no_token_boundary(from_words):
    batch = from_words(["北京", "的"], [*"北京的"], joiner="", masking="none", dupe_factor=1)
    assert "token_boundary" not in batch


@pytest.mark.slow
def test_masking_options_on_masked_shards_are_refused(unmasked, sample_shards):
    with pytest.raises(UsageError, match="masked already"):
        open_dataset(sample_shards).to_tensorflow(masking="span")
    with pytest.raises(UsageError, match="did you mean 'masking'"):
        unmasked.to_tensorflow(maskin="span")
    assert "masked_lm_ids" not in unmasked.to_tensorflow(masking="none").element_spec


@pytest.mark.peers
def test_torch_masks_as_tensorflow_does_even_with_persistent_workers(unmasked):
    from torch.utils.data import DataLoader

    dataset = unmasked.to_torch(seed=5, masking="span")
    loader = DataLoader(dataset, batch_size=64, num_workers=2, persistent_workers=True)
    pipeline = unmasked.to_tensorflow(shuffle=False, seed=5, masking="span")
    for epoch in range(2):
        dataset.set_epoch(epoch)
        expected, batches = one_epoch(pipeline), list(loader)
        assert (
            np.concatenate([batch["input_ids"] for batch in batches]) == expected["input_ids"]
        ).all()
        assert (
            np.concatenate([batch["labels"] != -100 for batch in batches]) == is_predicted(expected)
        ).all()
