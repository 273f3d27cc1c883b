"""Models on the Hugging Face Hub, by name, against `tokenizers` and `transformers`."""

import json
import shutil
import unicodedata
from itertools import pairwise
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from hypothesis import given, settings
from hypothesis import strategies as st
from small_tokenizers import by_library, hard_texts, library_ids, our_ids
from support import ENGLISH, KOREAN, SAMPLES, load_all, shard_bytes, true_ids, write

from bert_data import create_pretraining, encode, load_tokenizer
from bert_data.tokenizers.fallback.encoder import LibraryEncoder

pytestmark = pytest.mark.peers

MPNET = "sentence-transformers/all-mpnet-base-v2"
MODELS = [
    "FacebookAI/roberta-base",
    "answerdotai/ModernBERT-base",
    "FacebookAI/xlm-roberta-base",
    "albert/albert-base-v2",
    MPNET,
]


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return request.param


@pytest.fixture(scope="module")
def both(model):
    ours = load_tokenizer(model)
    assert not isinstance(ours._tokenizer.encoder, LibraryEncoder)
    return ours, by_library(hf_hub_download(model, "tokenizer.json"))


def google_may_differ(char):
    """As `docs/vocabulary.md` lists them. Unicode 3.2 stands for the library's older tables."""
    category = unicodedata.category(char)
    is_new = category != unicodedata.ucd_3_2_0.category(char)
    return char == "Σ" or category in ("Co", "Cn") or is_new


def test_hard_text(model, both):
    @settings(max_examples=600)
    @given(st.lists(hard_texts, max_size=3))
    def check(texts):
        if model == MPNET:
            texts = [
                "".join(char for char in text if not google_may_differ(char)) for text in texts
            ]
        assert our_ids(both[0], texts) == library_ids(both[1], texts)

    check()


@pytest.mark.parametrize("corpus", ["en", "ko", "zh", "multi"])
def test_real_text(request, model, both, shared, corpus):
    path = shared(f"corpora/{corpus}.txt")
    step = 1 if request.config.getoption("--whole-corpora") else 20
    lines = [line for line in path.read_bytes().decode().split("\n") if line]
    text = both[0].encode_file(path)
    spans = list(zip(lines, pairwise(text.sentence_offsets), strict=True))[::step]
    expected = library_ids(both[1], [line for line, _ in spans])
    different = [
        line
        for (line, (a, b)), ids in zip(spans, expected, strict=True)
        if text.ids[a:b].tolist() != ids
    ]
    assert [
        line for line in different if model != MPNET or not any(map(google_may_differ, line))
    ] == []


def test_the_output_folder_is_the_models_for_transformers(cli, model, tmp_path):
    from transformers import AutoConfig, AutoTokenizer

    create_pretraining(ENGLISH, model, tmp_path, objective="sop", dupe_factor=1)
    cli("validate", tmp_path)
    written, original = map(AutoTokenizer.from_pretrained, (tmp_path, model))
    pair = f"It's a {original.mask_token} day.", "  Café  ``so'' " * 60
    assert written(*pair).input_ids == original(*pair).input_ids
    assert (written.pad_token_id, written.model_max_length) == (
        original.pad_token_id,
        original.model_max_length,
    )
    own = json.loads(Path(hf_hub_download(model, "config.json")).read_text())
    assert json.loads((tmp_path / "bert_config.json").read_text()) == own
    assert AutoConfig.from_pretrained(tmp_path).vocab_size == own["vocab_size"]

    batch = load_all(tmp_path)
    assert original.mask_token_id in batch["input_ids"]
    special = set(original.all_special_ids) - {original.unk_token_id}
    frame = [id_ for id_ in original("a", "b").input_ids if id_ in special]
    for ids, mask in zip(true_ids(batch), batch["input_mask"], strict=True):
        assert [id_ for id_ in ids[mask == 1] if id_ in special] == frame
        assert set(ids[mask == 0]) <= {original.pad_token_id}


@pytest.mark.parametrize(
    "name", ["google-bert/bert-base-cased", MPNET, "FacebookAI/xlm-roberta-base"]
)
def test_what_transformers_saves_gives_the_same_shards(name, tmp_path):
    from transformers import AutoTokenizer

    AutoTokenizer.from_pretrained(name).save_pretrained(tmp_path / "saved")
    for out, vocab in ("a", name), ("b", tmp_path / "saved"):
        create_pretraining(ENGLISH, vocab, tmp_path / out, dupe_factor=1)
    assert shard_bytes(tmp_path / "a") == shard_bytes(tmp_path / "b")


def test_a_folder_with_a_vocab_txt_gives_the_same_shards(pretrained, tmp_path):
    folder = pretrained(MPNET, "vocab.txt", "tokenizer_config.json")
    for out, vocab in ("a", MPNET), ("b", folder):
        create_pretraining(SAMPLES, vocab, tmp_path / out, dupe_factor=1)
    assert shard_bytes(tmp_path / "a") == shard_bytes(tmp_path / "b")


def test_lone_digits_and_missing_bytes_are_as_in_the_library(tmp_path):
    """The file isolates digits. The model's class, by which its name is read, drops that step."""
    from transformers import AutoTokenizer

    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    alone = shutil.copy(hf_hub_download(name, "tokenizer.json"), tmp_path)
    lines = [*KOREAN.read_text("utf-8").splitlines(), "in  1984\x04, a\x06b ½"]
    by_name = AutoTokenizer.from_pretrained(name).backend_tokenizer
    for vocab, theirs in (alone, by_library(alone)), (name, by_name):
        ours = load_tokenizer(vocab)
        assert not isinstance(ours._tokenizer.encoder, LibraryEncoder)
        assert our_ids(ours, lines) == library_ids(theirs, lines)


def test_decomposed_korean_is_named_as_the_cause_of_unknown_pieces(tmp_path, caplog):
    text = write(tmp_path / "ko.txt", unicodedata.normalize("NFD", KOREAN.read_text("utf-8")))
    encode(text, "FacebookAI/xlm-roberta-base", tmp_path / "raw", verbatim=True)
    assert "decomposed (NFD)" in caplog.text
    caplog.clear()
    encode(text, "FacebookAI/xlm-roberta-base", tmp_path / "composed", verbatim=True, nfc=True)
    assert not caplog.messages
