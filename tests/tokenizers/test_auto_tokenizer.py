"""A model's folder gives the ids that `transformers.AutoTokenizer` gives for it."""

import json
import random
import shutil

import pytest
from small_tokenizers import BERTS, ROBERTAS, our_ids, trained
from support import ENGLISH, SAMPLES, write
from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers, trainers

from bert_data import BertDataError, FullTokenizer, create_pretraining, encode, load_tokenizer

pytestmark = pytest.mark.peers

LINES = [line for path in SAMPLES for line in path.read_text("utf-8").splitlines() if line]
WORDS = ["Covid", "zebra", "New York", "café", "新冠", "한", "the", "ing", "C++", "<url>", "##x"]
TEXTS = [
    *LINES[::150],
    "The COVID-19 covid Covids, anticovid Covid; zebras (zebra) Zebra_ zebra",
    " New York, new  york and NEW YORK.  Café cafe CAFÉ cafés  ",
    "新冠病毒 a新冠 新 冠。한국어 하나 한 中文 ½ ﬁ ``so''",
    "thinking the The other C++ c++17 <url> <URL> ##x a##x 12  345",
    "\tA\nb  \n c ",
    "",
]
# For each class, the kind of small tokenizer that suits it.
KINDS = {
    "bert": "Bert DistilBert Electra LayoutLM Lxmert MobileBert SqueezeBert ConvBert "
    "DPRContextEncoder DPRQuestionEncoder",
    "funnel": "Funnel",
    "mpnet": "MPNet",
    "roberta": "Roberta Bart LED Longformer Mvp Luke GPT2 CodeGen GPTNeoX Qwen2 Llama",
    "modern": "Deberta",
    "suffixes": "Herbert",
    "characters": "Llama Gemma",
    "xlmr": "XLMRoberta Camembert Barthez T5",
    "spaced": "XLMRoberta",
    "albert": "Albert FNet RemBert BigBird DebertaV2",
}
CLASSES = [(kind, name) for kind, names in KINDS.items() for name in names.split()]
MODEL_TYPES = {
    "bert": ["bert", "distilbert", "electra"],
    "mpnet": ["mpnet"],
    "roberta": ["roberta", "bart", "gpt2"],
    "modern": ["deberta", "modernbert"],
    "xlmr": ["xlm-roberta", "camembert", "xlm-roberta-xl"],
    "albert": ["albert", "deberta-v2"],
}
SETTINGS = [
    "do_lower_case",
    "strip_accents",
    "tokenize_chinese_chars",
    "add_prefix_space",
    "keep_accents",
    "split_by_punct",
    "do_basic_tokenize",
    "legacy",
]


def characters_bpe(pre_tokenizer, **options):
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", **options))
    tokenizer.pre_tokenizer = pre_tokenizer
    special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    trainer = trainers.BpeTrainer(
        vocab_size=2500, special_tokens=special, show_progress=False, **options
    )
    tokenizer.train_from_iterator(LINES, trainer)
    return tokenizer


@pytest.fixture(scope="module")
def contents(tokenizer_files):
    """The text of each kind's tokenizer.json."""
    berts = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    funnels = [*ROBERTAS, "<cls>", "<sep>"]
    more = {
        "funnel": trained("wordpiece", funnels, *berts),
        "suffixes": characters_bpe(berts[1], end_of_word_suffix="</w>"),
        "characters": characters_bpe(pre_tokenizers.Metaspace()),
    }
    found = {kind: path.read_text("utf-8") for kind, path in tokenizer_files.items()}
    return found | {kind: tokenizer.to_str() for kind, tokenizer in more.items()}


def save(folder, **configs):
    for name, config in configs.items():
        write(folder / f"{name}.json", json.dumps(config))


def auto_tokenizer(folder):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(folder)


def assert_same_ids(ours, theirs):
    assert our_ids(ours, TEXTS) == [
        theirs(text, add_special_tokens=False).input_ids for text in TEXTS
    ]
    assert ours.encode_batch(["a"])["input_ids"].tolist() == [theirs("a").input_ids]
    assert ours.encode_batch(["a"], ["b"])["input_ids"].tolist() == [theirs("a", "b").input_ids]


@pytest.mark.parametrize(("kind", "name"), CLASSES)
@pytest.mark.parametrize("value", [None, True, False])
def test_every_class_with_its_defaults_and_with_settings(contents, tmp_path, kind, name, value):
    write(tmp_path / "tokenizer.json", contents[kind])
    settings = {} if value is None else dict.fromkeys(SETTINGS, value)
    save(tmp_path, tokenizer_config={"tokenizer_class": f"{name}Tokenizer", **settings})
    assert_same_ids(load_tokenizer(tmp_path), auto_tokenizer(tmp_path))


def write_lists(folder, content):
    """The older files of a WordPiece or byte-level BPE tokenizer. Returns whether it has any."""
    model = json.loads(content)["model"]
    if model["type"] == "WordPiece":
        write(folder / "vocab.txt", "".join(f"{token}\n" for token in model["vocab"]))
    elif model["type"] == "BPE":
        save(folder, vocab=model["vocab"])
        merges = "".join(f"{left} {right}\n" for left, right in model["merges"])
        write(folder / "merges.txt", f"#version: 0.2\n{merges}")
    return model["type"] != "Unigram"


def random_folder(folder, contents, draw):
    """A model's files, in any of the forms that releases of transformers have saved."""
    kind = draw.choice(["bert", "bert", *MODEL_TYPES])
    model = {"model_type": draw.choice(MODEL_TYPES[kind]), "vocab_size": 3000}
    config = {key: draw.random() < 0.5 for key in SETTINGS if draw.random() < 0.3}
    if draw.random() < 0.3:
        config["never_split"] = ["C++"]
    name = KINDS[kind].split()[0] + draw.choice(["Tokenizer", "TokenizerFast"])
    name = draw.choice([name, name, name, "PreTrainedTokenizerFast"])
    draw.choice([config, model, {}])["tokenizer_class"] = name
    is_generic = "PreTrained" in name or model["model_type"] in ("modernbert", "xlm-roberta-xl")

    tokenizer = Tokenizer.from_str(contents[kind])
    tokenizer.no_padding()
    tokenizer.no_truncation()
    without_added = tokenizer.to_str()
    words = draw.sample(WORDS, draw.choice([0, 1, 3, 6]))
    flags = ["single_word", "lstrip", "rstrip", "normalized"]
    tokenizer.add_tokens(
        [AddedToken(word, **{flag: draw.random() < 0.4 for flag in flags}) for word in words]
    )
    extra = draw.choice([[], ["[E1]"], ["[E1]", "QQQ"]])
    tokenizer.add_special_tokens(extra)
    added = json.loads(tokenizer.to_str())["added_tokens"]

    has_lists = draw.random() < 0.7 and write_lists(folder, without_added)
    if not has_lists or is_generic or draw.random() < 0.5:
        write(folder / "tokenizer.json", draw.choice([tokenizer.to_str(), without_added]))
    elif kind in ("bert", "mpnet"):
        config.setdefault("do_lower_case", False)  # Or else we would judge by the pieces.
    if draw.random() < 0.4:
        config["added_tokens_decoder"] = {token.pop("id"): token for token in added}
    if draw.random() < 0.6:
        save(folder, added_tokens={word: tokenizer.token_to_id(word) for word in words + extra})
    special_tokens = {}
    draw.choice([config, special_tokens])["additional_special_tokens"] = extra
    for each in config, special_tokens:
        if draw.random() < 0.2:
            each["mask_token"] = draw.choice(["[NEW]", "<new>"])
        if draw.random() < 0.1 and kind != "albert":  # Its class fails on that.
            each["sep_token"] = "[END]"
    save(folder, tokenizer_config=config, config=model, special_tokens_map=special_tokens)


@pytest.mark.parametrize("seed", range(120))
def test_any_combination_of_files_and_settings(contents, tmp_path, seed):
    random_folder(tmp_path / "model", contents, random.Random(seed))
    ours, theirs = load_tokenizer(tmp_path / "model"), auto_tokenizer(tmp_path / "model")
    assert_same_ids(ours, theirs)
    assert ours.vocab.items() <= theirs.get_vocab().items()
    vocabulary = ours._tokenizer
    assert theirs.mask_token_id in (None, vocabulary.special_ids.mask)

    written = tmp_path / "written"
    for name, content in vocabulary.to_files(512).items():
        write(written / name, content)
    shutil.copy(tmp_path / "model" / "config.json", written)
    if not (written / "tokenizer.json").exists() and vocabulary.stated_template:
        write(written / "tokenizer.json", vocabulary.tokenizer_file())
    assert_same_ids(ours, auto_tokenizer(written))
    assert_same_ids(load_tokenizer(written), theirs)


@pytest.mark.parametrize("seed", range(200, 225))
def test_a_store_and_its_shards_keep_the_tokenizer(contents, tmp_path, seed):
    model, store, shards = (tmp_path / name for name in ("model", "store", "shards"))
    random_folder(model, contents, random.Random(seed))
    ours = load_tokenizer(model)
    text = write(tmp_path / "text", "\n\n".join(LINES[:40]))
    encode(text, model, store)
    create_pretraining(store, model, shards, objective="mlm", dupe_factor=1)
    assert our_ids(load_tokenizer(store), TEXTS) == our_ids(ours, TEXTS)
    assert_same_ids(load_tokenizer(store), auto_tokenizer(store))
    assert_same_ids(load_tokenizer(store), auto_tokenizer(shards))


def test_berts_pairs_from_a_vocab_json_are_written_so_that_they_load(contents, tmp_path):
    write_lists(tmp_path / "model", contents["modern"])
    roles = dict(zip(["pad", "unk", "cls", "sep", "mask"], BERTS, strict=True))
    save(tmp_path / "model", tokenizer_config={f"{role}_token": it for role, it in roles.items()})
    create_pretraining(ENGLISH, tmp_path / "model", tmp_path / "out", dupe_factor=1)
    assert_same_ids(load_tokenizer(tmp_path / "model"), auto_tokenizer(tmp_path / "out"))


@pytest.mark.parametrize(
    ("model_type", "options"), [("bert", {"max_input_chars_per_word": 5}), ("modernbert", {})]
)
def test_what_berts_class_cannot_load_is_written_so_that_it_loads(
    contents, tmp_path, model_type, options
):
    model, out = tmp_path / "model", tmp_path / "out"
    write_lists(model, contents["bert"])
    save(model, config={"model_type": model_type, "vocab_size": 2000})
    create_pretraining(ENGLISH, model, out, dupe_factor=1, **options)
    assert_same_ids(FullTokenizer(model, **options), auto_tokenizer(out))
    assert_same_ids(load_tokenizer(out), auto_tokenizer(out))


@pytest.mark.parametrize("options", [[], ["--append"]])
def test_an_extended_vocabulary_keeps_its_added_tokens(cli, contents, tmp_path, options):
    base, out = tmp_path / "base", tmp_path / "out"
    write_lists(base, contents["bert"])
    write(base / "vocab.txt", (base / "vocab.txt").read_text("utf-8") + "[unused0]\n[unused1]\n")
    config = {"tokenizer_class": "BertTokenizer", "do_lower_case": False}
    added = {"[unused0]": 2000, "New York": 2002, "Covid": 2003}
    save(base, tokenizer_config=config, added_tokens=added)
    cli("vocab", "extend", ENGLISH, "--vocab", base, "--output-dir", out, *options)
    ours = load_tokenizer(out)
    assert added.items() <= ours.vocab.items()
    assert ours.tokenize("New York[unused0]Covid") == ["New York", "[unused0]", "Covid"]
    assert_same_ids(ours, auto_tokenizer(out))


def test_the_way_out_for_an_unknown_class_gives_its_ids(contents, tmp_path):
    write(tmp_path / "tokenizer.json", contents["xlmr"])
    save(tmp_path, tokenizer_config={"tokenizer_class": "XGLMTokenizer"})
    with pytest.raises(BertDataError, match=r"XGLMTokenizer.*backend_tokenizer\.save"):
        load_tokenizer(tmp_path)
    theirs = auto_tokenizer(tmp_path)
    (tmp_path / "empty").mkdir()
    theirs.backend_tokenizer.save(str(tmp_path / "empty" / "tokenizer.json"))
    assert_same_ids(load_tokenizer(tmp_path / "empty"), theirs)


def test_each_model_type_has_the_class_that_transformers_gives_it():
    from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES
    from transformers.models.auto.tokenization_auto import TOKENIZER_MAPPING_NAMES

    from bert_data.tokenizers.files.classes import CLASSES
    from bert_data.tokenizers.files.model_types import CLASS_OF_MODEL_TYPE

    for model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES.keys() & TOKENIZER_MAPPING_NAMES.keys():
        ours, theirs = CLASS_OF_MODEL_TYPE[model_type], TOKENIZER_MAPPING_NAMES[model_type]
        assert CLASSES.get(ours) == CLASSES.get(theirs), model_type
        assert (ours == "TokenizersBackend") == (theirs == "TokenizersBackend"), model_type


@pytest.mark.parametrize(
    "name",
    [
        "google-bert/bert-base-uncased",
        "google-bert/bert-base-multilingual-cased",
        "distilbert/distilbert-base-uncased",
        "dslim/bert-base-NER",
        "FacebookAI/roberta-base",
        "FacebookAI/xlm-roberta-base",
        "answerdotai/ModernBERT-base",
        "albert/albert-base-v2",
        "openai-community/gpt2",
        "google-t5/t5-small",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "sentence-transformers/all-MiniLM-L6-v2",
        "sentence-transformers/all-mpnet-base-v2",
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    ],
)
def test_real_models_by_name_and_saved_with_added_tokens(name, tmp_path):
    theirs = auto_tokenizer(name)
    assert_same_ids(load_tokenizer(name), theirs)
    theirs.add_tokens(WORDS)
    theirs.add_special_tokens({"extra_special_tokens": ["[E1]"]})
    theirs.save_pretrained(tmp_path)
    assert_same_ids(load_tokenizer(tmp_path), auto_tokenizer(tmp_path))
