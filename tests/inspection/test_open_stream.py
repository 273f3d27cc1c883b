"""`open_stream`, as a sequence of instances."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from support import ENGLISH, KOREAN, ROOT, load_all

import bert_data
from bert_data import BertDataError, UsageError, open_dataset, open_stream
from bert_data.inspection import stream_backend, stream_statistics
from bert_data.sampling.stream.rows import PhaseRows
from bert_data.shards.origins import spans_name

SOURCES = [{"name": "en", "inputs": [ENGLISH]}, {"name": "ko", "inputs": [KOREAN]}]
PHASES = [
    {"tokens": 250 * 32, "max_seq_length": 32, "masked_lm_prob": [0.4, 0.2]},
    {"tokens": 130 * 64, "max_seq_length": 64, "shares": {"ko": 1}},
]


@pytest.fixture(scope="module")
def store(tmp_path_factory, sample_vocab):
    folder = tmp_path_factory.mktemp("stream") / "store"
    bert_data.encode(sources=SOURCES, vocab=sample_vocab, output_dir=folder, eval_fraction=0.2)
    return folder


@pytest.fixture(scope="module")
def stream(store):
    return open_stream(store, phases=PHASES)


@pytest.fixture(scope="module")
def huge(store):
    phases = [{"tokens": 9e11 * 32, "max_seq_length": 32}, {"tokens": 1e11 * 64}]
    return open_stream(store, max_seq_length=64, phases=phases)


def ids(dataset):
    return [instance["input_ids"].tolist() for instance in dataset]


def shapes(batches):
    return [batch["input_ids"].shape for batch in batches]


def test_it_is_a_sequence_like_shards(stream, sample_shards):
    assert type(stream) is type(open_dataset(sample_shards))
    expected = ids(stream)
    assert len(stream) == 380 and [*map(len, expected)] == [32] * 250 + [64] * 130
    for index in 0, 249, 250, -1, np.int64(5):
        assert stream[index]["input_ids"].tolist() == expected[index]
    for cut in slice(240, 260), slice(None, None, -7), slice(5, 5), slice(3, None, 11):
        assert ids(stream[cut]) == expected[cut]
        batched = [row for it in stream[cut].batches(8) for row in it["input_ids"].tolist()]
        assert batched == expected[cut]
    assert stream[3] == pickle.loads(pickle.dumps(stream))[3] != stream[4]
    with pytest.raises(IndexError):
        stream[380]


def test_a_sample_keeps_its_order_and_is_batched_by_phase(stream):
    sample = stream.sample(60, seed=1)
    assert ids(sample) == [stream[row]["input_ids"].tolist() for row in sample._rows]
    assert ids(sample) == ids(stream.sample(60, seed=1)) != ids(stream.sample(60))
    early = int((sample._rows < 250).sum())
    assert sorted(shapes(sample.batches(100))) == sorted([(early, 32), (60 - early, 64)])


def test_no_batch_spans_two_phases(stream):
    assert shapes(stream.batches(100)) == [(100, 32), (100, 32), (50, 32), (100, 64), (30, 64)]
    assert shapes(stream[10:].batches(120, drop_remainder=True)) == [(120, 32)] * 2 + [(120, 64)]


@pytest.mark.parametrize(
    "options",
    [
        {"objective": "mlm", "pack": True, "masking": "whole-word"},
        {"objective": "mlm", "pack": False, "masking": "none"},
        {"objective": "sop"},
    ],
)
def test_rows_have_the_features_of_the_same_shards(store, tmp_path, options):
    bert_data.create_pretraining(store, output_dir=tmp_path, format="mds", dupe_factor=1, **options)
    stream = open_stream(store, **options)
    [batch], stored = stream.batches(10**6), load_all(tmp_path)
    assert {name: (it.dtype, it.shape[1]) for name, it in batch.items()} == {
        name: (it.dtype, it.shape[1]) for name, it in stored.items()
    }
    labels = {"in order", "swapped"} if options["objective"] == "sop" else {None}
    assert {instance.label for instance in stream} == labels


def test_a_trillion_rows_cost_only_those_that_are_read(huge):
    assert len(huge) == 10**12
    assert huge[10**9] == huge[10**9 - 2 :][2] == next(iter(huge[10**9 :]))
    assert shapes(huge[9 * 10**11 - 3 : 9 * 10**11 + 2].batches(4)) == [(3, 32), (2, 64)]
    assert next(huge[::-1].batches(4))["input_ids"].shape == (4, 64)
    assert len(ids(huge.sample(3))) == len(huge.find("the", limit=3)) == 3
    assert "1,000,000,000,000" in huge._repr_html_()


def test_origins_name_the_documents_of_the_text(stream, sample_vocab):
    tokenizer = bert_data.FullTokenizer(sample_vocab)
    for instance in stream[::19]:
        sequences = " ".join(instance.true_tokens[1:-1]).split(" [SEP] [CLS] ")
        for sequence, (source, file, line) in zip(sequences, instance.origins, strict=True):
            lines = Path(file).read_text("utf-8").split("\n")[line - 1 :]
            assert source == Path(file).stem
            assert sequence in " ".join(tokenizer.tokenize("\n".join(lines).split("\n\n")[0]))


def test_find_by_source_lays_out_no_row(stream, monkeypatch):
    sources = [instance.origins[0].source for instance in stream]
    monkeypatch.delattr(PhaseRows, "take")
    for name in "en", "ko":
        expected = [row for row, source in enumerate(sources) if source == name]
        assert stream.find(source=name)._rows.tolist() == expected != []
    sample = stream.sample(50)
    english = [row for row in sample._rows if sources[row] == "en"]
    assert sample.find(source="en", limit=4)._rows.tolist() == english[:4]
    with pytest.raises(UsageError, match="did you mean 'en'"):
        stream.find(source="eng")


def test_find_by_text_undoes_the_masks(stream):
    found = stream.find("the")._rows.tolist()
    assert {n for n, it in enumerate(stream) if "the" in it.true_tokens} <= {*found}
    assert all("the" in "".join(stream[n].true_tokens).replace("##", "") for n in found)
    assert found and not len(stream[250:].find("the", source="en"))


def test_a_search_passes_over_a_phase_without_the_source(store):
    phases = [{"tokens": 1e13, "shares": {"ko": 1}}, {"tokens": 1280, "shares": {"en": 1}}]
    stream = open_stream(store, phases=phases)
    assert stream.find(source="en")._rows.tolist() == [*range(len(stream) - 10, len(stream))]


def test_a_long_search_says_how_to_shorten_it(huge, monkeypatch, caplog):
    monkeypatch.setattr(stream_backend, "_ROWS_OF_A_LONG_SEARCH", 5000)
    huge.find(source="en", limit=10)
    assert "search a slice" not in caplog.text
    huge.find(source="en", limit=10_000)
    assert caplog.text.count("search a slice") == 1


def test_the_figures_of_a_short_stream_are_of_all_its_rows(stream):
    stats = stream.stats(batch_size=100)
    tokens = sum(len(instance.tokens) for instance in stream)
    assert (stats["instances"], stats["measured"], stats["tokens"]) == (380, 380, tokens)
    assert stats["padding_share"] == pytest.approx(1 - tokens / (250 * 32 + 130 * 64))
    assert stats["predictions"] == sum(len(instance.predictions) for instance in stream)
    assert (stats["steps_per_epoch"], stats["warnings"]) == (3, [])
    assert "sample" not in repr(stats) and stream[:0].stats()["instances"] == 0


def test_a_long_stream_is_measured_by_a_stated_sample_of_every_phase(huge, monkeypatch):
    monkeypatch.setattr(stream_statistics, "_MOST_TOKENS_MEASURED", 900 * 32 + 100 * 64)
    monkeypatch.setattr(stream_statistics, "_MOST_JUMPS", 20)
    stats = huge.stats()
    assert (stats["instances"], stats["measured"]) == (10**12, 1000)
    assert 90 <= sum(stats["length_counts"][33:]) <= 100
    assert "1,000 of them" in repr(stats) and "goes over source en" in stats["warnings"][0]
    assert huge[:: 10**6].stats()["measured"] == 20 == huge.sample(1000).stats()["measured"]


def test_a_sample_spans_a_falling_masking_rate(store, monkeypatch):
    monkeypatch.setattr(stream_statistics, "_MOST_TOKENS_MEASURED", 1 << 15)
    stats = open_stream(store, tokens=1e9, masked_lm_prob=[0.5, 0.1]).stats()
    assert stats["masking_rate"] == pytest.approx(0.3, abs=0.01)
    assert not any("predicted" in warning for warning in stats["warnings"])
    [warning] = open_stream(store, max_predictions_per_seq=5).stats()["warnings"]
    assert "not 15%" in warning


def test_opening_warns_of_repeats(store, caplog):
    open_stream(store)
    assert not caplog.text
    open_stream(store, tokens=1e7)
    assert "goes over source en" in caplog.text


def test_eval_sets_have_each_sources_held_out_documents(stream, store, tmp_path):
    bert_data.create_pretraining(store, output_dir=tmp_path, objective="mlm")
    trained_on = {origin for instance in stream for origin in instance.origins}
    found = []
    for data in stream, open_dataset(tmp_path), open_dataset(tmp_path, "eval")[:1]:
        origins = {
            name: {origin for instance in each for origin in instance.origins}
            for name, each in data.eval_sets().items()
        }
        assert [*origins] == ["en", "ko"]
        for name, own in origins.items():
            assert {origin.source for origin in own} == {name} and not own & trained_on
        found.append(origins)
    assert found[0] == found[1] == found[2]


def test_eval_sets_are_empty_if_nothing_is_held_out(sample_shards, sample_vocab, tmp_path):
    bert_data.encode(ENGLISH, sample_vocab, tmp_path)
    assert open_stream(tmp_path).eval_sets() == {} == open_dataset(sample_shards).eval_sets()


def test_eval_sets_need_intact_origins_files(store, tmp_path):
    bert_data.create_pretraining(store, output_dir=tmp_path, objective="mlm")
    (tmp_path / spans_name("eval", 0)).unlink()
    with pytest.raises(BertDataError, match="an origins file is missing"):
        open_dataset(tmp_path).eval_sets()


def test_an_eval_split_with_no_named_sources_is_one_set(store, tmp_path):
    bert_data.create_pretraining(store, output_dir=tmp_path, objective="mlm")
    manifest = json.loads((tmp_path / "manifest.json").read_bytes())
    (tmp_path / "manifest.json").write_text(json.dumps(manifest | {"sources": []}))
    [(name, held_out)] = open_dataset(tmp_path).eval_sets().items()
    assert name == "corpus" and ids(held_out) == ids(open_dataset(tmp_path, "eval"))


@pytest.mark.parametrize(
    ("loader", "name", "value"),
    [
        ("to_torch", "seed", 1),
        ("to_torch", "masking", "span"),
        ("to_tensorflow", "seed", 1),
        ("to_tensorflow", "shuffle", False),
        ("to_tensorflow", "epoch", 1),
        ("to_tensorflow", "masked_lm_prob", 0.3),
    ],
)
def test_a_streams_loaders_refuse_what_is_for_shards(stream, loader, name, value):
    with pytest.raises(UsageError, match=f"is a stream, whose loaders take no {name}"):
        getattr(stream, loader)(**{name: value})


def test_open_dataset_points_to_open_stream(store):
    for path in store, ROOT / "configs" / "sample.toml":
        with pytest.raises(BertDataError, match="open it with `open_stream`"):
            open_dataset(path)
