"""`--pack`: what the rows hold, how full they are, and how they are masked."""

import json
import random
from collections import Counter

import numpy as np
import pytest
from small_tokenizers import IN_KERNELS, IN_THE_LIBRARY
from support import SAMPLES, SPECIALS, load_all, shard_bytes, true_ids, write, write_vocab

from bert_data import UsageError, create_pretraining, open_dataset
from bert_data.config.settings import SHARD_FORMATS
from bert_data.inspection.validation import find_violations
from bert_data.sampling import plan, planning, recipe
from bert_data.sampling import plan as plan_module
from bert_data.shards.shard_set import find_shards
from bert_data.store import gathering

pytestmark = pytest.mark.slow

PACKED = {"objective": "mlm", "pack": True}
UNMASKED = PACKED | {"masking": "none", "dupe_factor": 1}


def sequences_of(batch):
    """Each sequence's ids, with the masks undone."""
    return [
        tuple(ids[numbers == number].tolist())
        for ids, numbers in zip(true_ids(batch), batch["sequence_ids"], strict=True)
        for number in range(1, numbers.max() + 1)
    ]


@pytest.mark.parametrize("length", [5, 64, 400, 32768])
def test_each_pass_has_every_token_once_and_cuts_only_what_must_be_cut(positions, tmp_path, length):
    batch = positions.create(tmp_path, **PACKED, dupe_factor=3, max_seq_length=length)
    sequences = Counter(sequences_of(batch))
    assert set(sequences.values()) == {3}
    assert {(each[0], each[-1]) for each in sequences} == {(positions.CLS, positions.SEP)}
    texts = sorted(each[1:-1] for each in sequences)
    assert [id_ for text in texts for id_ in text] == [*range(8, 8 + positions.size)]
    assert all(map(positions.is_stretch_of_one_document, texts))
    parts = Counter(positions.document_of[text[0]] for text in texts)
    sizes = Counter(positions.document_of[8:])
    assert parts == {document: -(-size // (length - 2)) for document, size in sizes.items()}
    assert not batch["segment_ids"].any()
    assert (batch["input_ids"][batch["sequence_ids"] == 0] == positions.PAD).all()


def test_a_long_document_is_cut_at_the_last_word_start_that_fits(tmp_path):
    vocab = write_vocab(tmp_path / "vocab.txt", [*SPECIALS, "a", "##b"])
    text = write(tmp_path / "text", "a abb ab\nabbbbbbb a\n")
    create_pretraining(text, vocab, tmp_path / "out", **UNMASKED, max_seq_length=7)
    texts = [
        "".join("ab"[id_ - 5] for id_ in it[1:-1])
        for it in sequences_of(load_all(tmp_path / "out"))
    ]
    assert sorted(texts) == sorted(["aabb", "ab", "abbbb", "bbba"])


@pytest.mark.parametrize("length", [512, 8192])
@pytest.mark.parametrize(
    ("name", "options"),
    [("en.txt", {}), ("raw/chatbot_ko.csv", {"text_key": ["Q", "A"], "language": "ko"})],
)
def test_real_text_is_under_one_percent_padding(
    shared, sample_vocab, tmp_path, name, options, length
):
    options = options | UNMASKED | {"max_seq_length": length, "max_unk_rate": 1}
    manifest = create_pretraining(shared(f"corpora/{name}"), sample_vocab, tmp_path, **options)
    train = manifest["splits"]["train"]
    assert train["tokens"] == train["corpus_tokens"] + 2 * train["sequences"]
    assert (train["instances"] - 1) * length - train["tokens"] < 0.01 * train["instances"] * length


@pytest.fixture(scope="module")
def short_and_long(tmp_path_factory):
    """Words of one to four pieces, in documents of 2, of 6 and of 150 words."""
    folder, draw = tmp_path_factory.mktemp("lengths"), random.Random(0)
    documents = [
        " ".join(first + "x" * draw.randrange(4) for _ in range(words))
        for first, words, count in [("a", 2, 3000), ("b", 6, 1000), ("c", 150, 150)]
        for _ in range(count)
    ]
    vocab = write_vocab(folder / "vocab.txt", [*SPECIALS, "a", "b", "c", "##x"])
    return write(folder / "text", "\n\n".join(documents)), vocab


@pytest.mark.parametrize("masking", ["token", "whole-word", "span"])
def test_short_sequences_get_their_share_of_the_predictions(short_and_long, tmp_path, masking):
    create_pretraining(*short_and_long, tmp_path, **PACKED, masking=masking, max_seq_length=512)
    batch = load_all(tmp_path)
    ids = true_ids(batch)
    is_predicted = np.zeros(ids.shape, bool)
    rows, slots = np.nonzero(batch["masked_lm_weights"])
    is_predicted[rows, batch["masked_lm_positions"][rows, slots]] = True
    assert not is_predicted[ids < len(SPECIALS)].any()
    kinds = np.take_along_axis(ids, (np.arange(512) - batch["position_ids"] + 1) % 512, axis=1)
    for kind in 5, 6, 7:
        assert is_predicted[(kinds == kind) & (ids >= 5)].mean() == pytest.approx(0.15, rel=0.06)
    if masking != "token":
        assert (is_predicted[:, 1:] == is_predicted[:, :-1])[ids[:, 1:] == 8].all()
    assert open_dataset(tmp_path).stats()["masking_rate"] == pytest.approx(0.15, rel=0.02)


def test_rows_and_what_they_hold_are_shuffled(short_and_long, tmp_path):
    create_pretraining(*short_and_long, tmp_path, **UNMASKED, max_seq_length=64)
    counts = load_all(tmp_path)["sequence_ids"].max(axis=1)
    assert abs(np.corrcoef(counts, np.arange(len(counts)))[0, 1]) < 0.1


def test_how_the_work_is_cut_changes_nothing(positions, tmp_path, monkeypatch):
    monkeypatch.setattr(plan_module, "SEQUENCES_IN_A_WINDOW", 300)
    options = PACKED | {"masking": "span", "max_seq_length": 300, "dupe_factor": 20}
    positions.create(tmp_path / "usual", **options, num_shards=5, workers=1)
    for module in plan, planning:
        monkeypatch.setattr(module, "MAX_ROWS_IN_MEMORY", 50)
    monkeypatch.setattr(plan_module, "MAX_OPEN_FILES", 3)
    monkeypatch.setattr(gathering, "fits_in_memory", lambda store: False)
    monkeypatch.setattr(recipe, "_TOKENS_GATHERED_AT_ONCE", 2000)
    positions.create(tmp_path / "cut", **options, num_shards=1, workers=3)
    [whole] = shard_bytes(tmp_path / "cut").values()
    assert whole == b"".join(shard_bytes(tmp_path / "usual").values())


def test_no_shard_is_empty(positions, tmp_path):
    count = len(positions.create(tmp_path / "a", **UNMASKED, max_seq_length=2000)["input_ids"])
    positions.create(tmp_path / "b", **UNMASKED, max_seq_length=2000, num_shards=count)
    shards = json.loads((tmp_path / "b" / "manifest.json").read_text())["shards"]
    assert [shard["instances"] for shard in shards] == [1] * count


@pytest.mark.parametrize("format", SHARD_FORMATS)
@pytest.mark.parametrize("masking", ["none", "token", "span"])
def test_every_format_holds_the_same(cli, sample_vocab, tmp_path, format, masking):
    options = PACKED | {"masking": masking, "dupe_factor": 2, "max_seq_length": 300}
    for name in {"tfrecord", format}:
        create_pretraining(SAMPLES, sample_vocab, tmp_path / name, format=name, **options)
    expected = load_all(tmp_path / "tfrecord")
    for path in tmp_path / format, tmp_path / format / "train*":
        found = load_all(path)
        assert found.keys() >= expected.keys() - {"next_sentence_labels"}
        assert all((array == expected[name]).all() for name, array in found.items())
        cli("validate", path)


@pytest.mark.parametrize("name", IN_KERNELS + IN_THE_LIBRARY)
def test_every_tokenizer_packs_the_rows_that_it_has_alone(cli, tokenizer_files, tmp_path, name):
    options = {"objective": "mlm", "dupe_factor": 1, "max_seq_length": 2048}
    for pack in False, True:
        folder = tmp_path / str(pack)
        create_pretraining(SAMPLES, tokenizer_files[name], folder, pack=pack, **options)
    alone = load_all(tmp_path / "False")
    expected = sequences_of(alone | {"sequence_ids": alone["input_mask"]})
    assert sorted(sequences_of(load_all(tmp_path / "True"))) == sorted(expected)
    cli("validate", tmp_path / "True")


@pytest.mark.parametrize(
    ("name", "place", "value", "cause"),
    [
        ("position_ids", 3, 4, "position_ids does not count"),
        ("sequence_ids", 3, 2, "sequence_ids does not number"),
        ("segment_ids", 3, 1, "segment_ids is not all 0"),
        ("input_ids", 3, 6, "its only [SEP]"),
        ("input_ids", 3, 5, "its only [SEP]"),
        ("input_ids", 0, 9, "start with [CLS]"),
    ],
)
def test_validate_finds_a_broken_row(positions, tmp_path, name, place, value, cause):
    batch = positions.create(tmp_path, **UNMASKED, max_seq_length=1000)
    batch[name][1, place] = value
    [(row, found)] = find_violations(batch, find_shards(tmp_path, None, None)).items()
    assert row == 1 and cause in found


def test_sequences_are_shown_with_their_origins(cli, positions, tmp_path):
    other = write(tmp_path / "other.txt", "d0s0t0 d0s0t0 d0s0t0\n")
    sources = [{"name": "main", "inputs": [positions.text]}, {"name": "other", "inputs": [other]}]
    options = UNMASKED | {"max_seq_length": 1000, "num_shards": 3}
    create_pretraining(None, positions.vocab, tmp_path / "out", sources=sources, **options)
    data, lines = open_dataset(tmp_path / "out"), positions.text.read_text().split("\n")
    for instance in data:
        firsts = [instance.tokens[at] for at in np.flatnonzero(instance["position_ids"] == 1)]
        assert [lines[it.line - 1].split()[0] for it in instance.origins] == firsts
    [instance] = data.find(source="other")
    count = instance["sequence_ids"].max()
    shown = cli("inspect", tmp_path / "out", "--source", "other").stdout
    assert f"{count} sequences" in shown and f"\n{count}  [CLS] " in shown
    assert instance._repr_html_().count('bd-segment"') == count
    assert data.stats()["sequences"] == 61
    assert "packed sequences" in cli("stats", tmp_path / "out").stdout


@pytest.mark.parametrize("options", [{"pack": True}, PACKED | {"cross_documents": True}])
def test_recipes_that_cannot_be_packed_are_refused(positions, tmp_path, options):
    with pytest.raises(UsageError, match="--pack"):
        positions.create(tmp_path, **options)


def test_tensorflow_gives_the_two_features_and_masks_around_the_sequences(tf, positions, tmp_path):
    stored = positions.create(tmp_path, **UNMASKED, max_seq_length=500)
    loader = open_dataset(tmp_path).to_tensorflow(1000, shuffle=False, masking="span")
    [batch] = loader.as_numpy_iterator()
    assert all((batch[name] == stored[name]).all() for name in ("position_ids", "sequence_ids"))
    assert (true_ids(batch) == stored["input_ids"]).all()
    assert batch["masked_lm_ids"][batch["masked_lm_weights"] == 1].min() >= positions.FIRST_ID
