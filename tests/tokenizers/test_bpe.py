"""Byte-level BPE against its twin, Hugging Face and OpenCLIP."""

import json
import re
import runpy
from collections import Counter
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import bpe as bpe_reference
from reference.bpe import gpt2_words
from support import ENGLISH, KOREAN, SAMPLES, lines_of_text, load_all, true_ids, write

from bert_data import BertDataError, BpeTokenizer, UsageError, create_pretraining, open_dataset
from bert_data.tokenizers.bpe.byte_level import BYTE_CHARACTERS, clip_words

BITS = [
    *" \n\t\r'#1!\xa0\u3000",
    "  ",
    "'s",
    "'re",
    "'LL",
    "'ſ",
    " the",
    "aaaa",
    "the" * 12,
    "&amp;",
    "Ã©",
]
texts = st.lists(lines_of_text | st.sampled_from(BITS), max_size=12).map("".join)
corpora = pytest.mark.parametrize("corpus", ["en", "ko", "zh", "multi"])


def make_model(folder, ending, special):
    """A small model with merges learnt from the sample, among them some of spaces and of #."""
    text = (
        "".join(path.read_text("utf-8")[:3000] for path in SAMPLES)
        + " aaaaa ### \xa0\xa0    x" * 30
    )
    split = clip_words if ending else gpt2_words
    words = [[BYTE_CHARACTERS[byte] for byte in word.encode()] for word in split(text)]
    words, merges = [[*word[:-1], word[-1] + ending] for word in words], [("#", "#")]
    for _ in range(150):
        words = [bpe_reference.merge(word, {merges[-1]: 0}) for word in words]
        merges.append(
            Counter(pair for word in words for pair in pairwise(word)).most_common(1)[0][0]
        )
    tokens = [*BYTE_CHARACTERS, *(char + ending for char in BYTE_CHARACTERS), *map("".join, merges)]
    write(
        folder / "vocab.json",
        json.dumps({t: n for n, t in enumerate(dict.fromkeys(special + tokens))}),
    )
    write(folder / "merges.txt", "#version: 0.2\n" + "".join(f"{a} {b}\n" for a, b in merges))
    return folder


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    special = {
        "roberta": ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "madeupword0000"],
        "gpt2": ["<|endoftext|>"],
        "clip": ["<|startoftext|>", "<|endoftext|>"],
    }
    return {
        name: make_model(tmp_path_factory.mktemp(name), "</w>" * (name == "clip"), tokens)
        for name, tokens in special.items()
    }


@pytest.fixture(scope="module")
def clip(shared):
    shared("clip/merges.txt")
    return BpeTokenizer.load(shared("clip/vocab.json").parent)


@pytest.fixture(scope="module")
def open_clip():
    """Just the module: the package imports torchvision."""
    path = Path(find_spec("open_clip").origin).with_name("tokenizer.py")
    names = runpy.run_path(str(path))
    return names["SimpleTokenizer"](str(path.with_name("bpe_simple_vocab_16e6.txt.gz")))


def ids_of(tokenizer, text):
    return tokenizer.convert_tokens_to_ids(tokenizer.tokenize(text))


def sampled_lines(request, path, tokenizer, tmp_path):
    step = 1 if request.config.getoption("--whole-corpora") else 20
    lines = [line for line in path.read_bytes().decode().split("\n") if line][::step]
    encoded = tokenizer.encode_file(write(tmp_path / "lines.txt", "\n".join(lines)))
    return lines, [encoded.ids[a:b].tolist() for a, b in pairwise(encoded.sentence_offsets)]


@pytest.mark.kernel
@pytest.mark.parametrize("name", ["gpt2", "clip"])
def test_kernel_equals_twin(small, name):
    tokenizer = BpeTokenizer.load(small[name])

    @settings(max_examples=300)
    @given(st.lists(texts, max_size=3))
    def check(some):
        expected = [bpe_reference.tokenize(text, tokenizer._tokenizer) for text in some]
        found = tokenizer._tokenizer.encoder.encode_texts(
            some * 2
        ).per_line()  # The second time cached.
        assert [*map(tokenizer.convert_ids_to_tokens, found)] == expected * 2
        assert name == "clip" or [*map(tokenizer.decode, found)] == some * 2

    check()


def test_a_word_of_a_megabyte(small):
    tokenizer, word = BpeTokenizer.load(small["gpt2"]), "aaather" * 150_000
    ids = ids_of(tokenizer, word)
    assert (
        tokenizer.decode(ids) == word
        and len(ids) == len(bpe_reference.tokenize(word[:70], tokenizer._tokenizer)) * 15_000
    )


@pytest.mark.parametrize("change", ["no header", "windows"])
def test_no_merge_is_dropped(small, tmp_path, change):
    merges = (small["gpt2"] / "merges.txt").read_text("utf-8")
    changed = (
        merges.partition("\n")[2]
        if change == "no header"
        else "\ufeff" + merges.replace("\n", "\r\n")
    )
    tokenizer = BpeTokenizer(small["gpt2"] / "vocab.json", write(tmp_path / "other.txt", changed))
    assert tokenizer.tokenize("##") == ["##"]
    assert tokenizer._tokenizer.merges == BpeTokenizer.load(small["gpt2"])._tokenizer.merges


def test_files_that_do_not_fit_are_named(small, tmp_path):
    with pytest.raises(BertDataError, match=r"merges\.txt, line \d+: .*one model"):
        BpeTokenizer(small["gpt2"] / "vocab.json", small["clip"] / "merges.txt")
    with pytest.raises(BertDataError, match="distinct ids"):
        BpeTokenizer(write(tmp_path / "vocab.json", '{"model": {}}'))
    with pytest.raises(BertDataError, match=r"merges\.txt: cannot be read"):
        BpeTokenizer(write(tmp_path / "vocab.json", '{"a": 0}'))
    with pytest.raises(BertDataError, match="no token for a byte of the text that starts 'cat'"):
        BpeTokenizer.load(small["gpt2"], style="clip").tokenize("cat")
    assert BpeTokenizer.load(small["clip"], style="gpt2").tokenize("A ") == ["A", "Ġ"]


def test_clip_by_hand(clip):
    batch = clip.encode_batch(["a photo of a cat", "hi"])
    assert batch["input_ids"].tolist() == [
        [49406, 320, 1125, 539, 320, 2368, 49407],
        [49406, 1883, 49407, 49407, 49407, 49407, 49407],
    ]
    assert batch["attention_mask"][1].tolist() == [1, 1, 1, 0, 0, 0, 0]
    assert clip.decode(batch["input_ids"][0], skip_special_tokens=True) == "a photo of a cat"
    assert clip.tokenize("Résumé we’ve &amp;amp;") == clip.tokenize("résumé we've &")
    assert clip.tokenize("we've &") == ["we</w>", "'ve</w>", "&</w>"]


def test_clips_mask_comes_from_the_length(clip):
    for pad_id, pad in (None, 49407), (0, 0):
        batch = clip.encode_batch(["a cat!", "!!?!"], padding="max_length", pad_id=pad_id)
        assert batch["input_ids"][0].tolist() == [49406, 320, 2368, 256, 49407] + [pad] * 72
        assert batch["attention_mask"][0].tolist() == [1] * 5 + [0] * 72


def test_clips_context(small):
    tokenizer = BpeTokenizer.load(small["clip"])
    with pytest.raises(BertDataError, match="82 tokens, and the limit is 77"):
        tokenizer.encode_batch(["7" * 80])
    [ids] = tokenizer.encode_batch(["7" * 80], truncation=True)["input_ids"]
    assert len(ids) == 77 and ids[-1] == tokenizer.vocab["<|endoftext|>"]


@pytest.mark.peers
def test_clip_equals_open_clip_on_generated_text(clip, open_clip):
    @settings(max_examples=500)
    @given(
        texts | st.sampled_from(["résumé", "we've", "&amp;amp;", "\ud800a", "a\u0345", "a\x1cb"])
    )
    def check(text):
        assert ids_of(clip, text) == open_clip.encode(text)

    check()


@pytest.mark.peers
@corpora
def test_clip_equals_open_clip_on_real_text(request, clip, open_clip, shared, tmp_path, corpus):
    lines, ids = sampled_lines(request, shared(f"corpora/{corpus}.txt"), clip, tmp_path)
    assert ids == [each for each in map(open_clip.encode, lines) if each]


@pytest.mark.peers
def test_hugging_faces_clip_departs_as_the_docs_say(clip, shared):
    from transformers import CLIPTokenizer

    theirs = CLIPTokenizer.from_pretrained(shared("clip/vocab.json").parent)
    for text in "A résumé, we've 12", "&amp;amp;", "we’ve", "ﬁsh", "Ａ", "cafÃ©":
        assert (theirs.tokenize(text) == clip.tokenize(text)) == text.startswith("A")


@pytest.fixture(scope="module", params=["openai-community/gpt2", "FacebookAI/roberta-base"])
def both(request, pretrained):
    from transformers import AutoTokenizer

    ours = BpeTokenizer.load(pretrained(request.param, "vocab.json", "merges.txt"))
    return ours, AutoTokenizer.from_pretrained(request.param, split_special_tokens=True)


@pytest.mark.peers
def test_gpt2_equals_hugging_face_on_generated_text(both):
    @settings(max_examples=500)
    @given(texts)
    def check(text):
        assert ids_of(both[0], text) == both[1].encode(text, add_special_tokens=False)

    check()


@pytest.mark.peers
@corpora
def test_gpt2_equals_hugging_face_on_real_text(request, both, shared, tmp_path, corpus):
    lines, ids = sampled_lines(request, shared(f"corpora/{corpus}.txt"), both[0], tmp_path)
    assert ids == both[1](lines, add_special_tokens=False).input_ids


@pytest.mark.parametrize("masking", ["token", "whole-word"])
def test_robertas_vocabulary_in_the_pipeline(cli, small, tmp_path, masking):
    options = {"objective": "mlm", "max_seq_length": 4096, "dupe_factor": 1, "masking": masking}
    create_pretraining(SAMPLES, small["roberta"], tmp_path, **options)
    batch, tokenizer = load_all(tmp_path), BpeTokenizer.load(tmp_path)
    documents = [d for path in SAMPLES for d in path.read_text("utf-8").strip().split("\n\n")]
    assert sorted(tokenizer.decode(ids).replace("<pad>", "") for ids in true_ids(batch)) == sorted(
        "<s> " + document.replace("\n", " ") + "</s>" for document in documents
    )
    assert 4 in batch["input_ids"] and 5 not in batch["input_ids"]
    shown = "".join("".join(each.true_tokens) for each in open_dataset(tmp_path))
    assert KOREAN.read_text("utf-8").split()[1] in shown.replace("##", "")
    assert "{<mask>→" in cli("inspect", tmp_path).stdout
    cli("validate", tmp_path)
    assert open_dataset(tmp_path).stats()["masked_share"] == pytest.approx(0.8, abs=0.02)


def test_what_the_pipeline_cannot_do_with_bpe(small, tmp_path, caplog):
    with pytest.raises(BertDataError, match="has no <mask>"):
        create_pretraining(ENGLISH, small["gpt2"], tmp_path, objective="mlm")
    with pytest.raises(UsageError, match="--max-seq-length must be at least 6"):
        create_pretraining(ENGLISH, small["roberta"], tmp_path, max_seq_length=5)
    with pytest.raises(UsageError, match="--lower-case is for WordPiece"):
        create_pretraining(ENGLISH, small["roberta"], tmp_path, objective="mlm", lower_case=True)
    # Punctuation ends a word as a space does, so both must go. No word then fits in 3 predictions.
    unspaced = write(tmp_path / "text", re.sub(r"[^A-Za-z\n]", "", ENGLISH.read_text("utf-8")))
    options = {"objective": "mlm", "masking": "whole-word", "max_seq_length": 20}
    create_pretraining(unspaced, small["roberta"], tmp_path, **options)
    assert "too many pieces" in caplog.text


@pytest.mark.peers
def test_roberta_trains_on_the_output(pretrained, tmp_path):
    import transformers
    from torch.utils.data import DataLoader

    vocab = pretrained("FacebookAI/roberta-base", "vocab.json", "merges.txt")
    options = {"objective": "mlm", "cross_documents": True, "masking": "none", "dupe_factor": 1}
    create_pretraining(ENGLISH, vocab, tmp_path, max_seq_length=512, **options)
    assert transformers.AutoTokenizer.from_pretrained(tmp_path)("Hi <mask>").input_ids == [
        0,
        30086,
        50264,
        2,
    ]
    config = transformers.RobertaConfig.from_json_file(tmp_path / "bert_config.json")
    config.update({"hidden_size": 12, "intermediate_size": 12, "num_hidden_layers": 1})
    batch = next(iter(DataLoader(open_dataset(tmp_path).to_torch(), batch_size=2)))
    assert transformers.RobertaForMaskedLM(config)(**batch).loss.item() == pytest.approx(
        10.8, abs=0.3
    )


def test_a_weighted_word_counts_before_punctuation(small, tmp_path):
    corpus, weights = (
        write(tmp_path / "text", "of the, to the. in the x\n" * 99),
        write(tmp_path / "w", "the 0"),
    )
    create_pretraining(
        corpus, small["roberta"], tmp_path / "out", objective="mlm", mask_weights=weights
    )
    [the] = ids_of(BpeTokenizer.load(small["roberta"]), " the")
    assert the not in load_all(tmp_path / "out")["masked_lm_ids"]


def test_a_cut_off_merges_file_is_refused(shared, tmp_path):
    merges = write(
        tmp_path / "merges.txt",
        b"\n".join(shared("clip/merges.txt").read_bytes().split(b"\n")[:5000]),
    )
    with pytest.raises(BertDataError, match="only 4,999 merges"):
        BpeTokenizer(shared("clip/vocab.json"), merges)
