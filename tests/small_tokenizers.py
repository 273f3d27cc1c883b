"""Small tokenizers of each kind, made by Hugging Face's library from the sample corpus."""

import io
import json

import pytest
import sentencepiece
from hypothesis import strategies as st
from support import SAMPLES, lines_of_text, write
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import normalizers as normal
from tokenizers import pre_tokenizers as split

BERTS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
ROBERTAS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# Those that run in kernels, and those that do not.
IN_KERNELS = [
    *["bert", "mpnet", "roberta", "modern", "xlmr", "albert", "spaced", "digits", "prefixed"],
    *["llama3", "qwen2", "mmbert", "gemma", "llama2", "llama2_first", "deberta", "stripped"],
]
IN_THE_LIBRARY = ["words", "first", "numbers", "uncached"]

# Graphemes, compositions, expansions and spaces, each of which some normalizer has a rule for.
HARD = [
    *" \n\r\t'`\xa0\u3000▁\u2028\x1c\x85\u200d\ufe0f\u0301\u0316\u0323\u0327\u0600\u0d4e",
    *"ﬁ½Å™…ﷺ㈜ｶ\uff9e\u0e33\u0f73\u3161\u1100\u1161\u11a8ㄱΣİ¨´😀\U0001f3fd\U000e0041",
    *[
        "  ",
        " " * 30,
        "\r\n",
        "''",
        "``",
        "'s",
        "'ll",
        " the",
        "The",
        "한국어",
        " 그는",
        "aaaa",
        "----",
    ],
    *["क्षि", "ก่ำ", "น้ี่", "বাংলা", "َّ", "1111", "[unused1]", "[unused12]", "|||IP_ADDRESS|||", "é"],
    *[
        "'S",
        "'ſ",
        "'Re",
        "\n\n",
        ".\n",
        " \n ",
        "> <",
        "▁▁",
        "<b>",
        " 12",
        "٣",
        "\x04",
        "\U00011f50",
    ],
]
hard_texts = st.lists(
    lines_of_text | st.sampled_from(HARD) | st.sampled_from(HARD), max_size=12
).map("".join)


def by_library(path):
    """The library's own tokenizer, set as ours are: whole texts, and no special token in them."""
    tokenizer = Tokenizer.from_file(str(path))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True
    return tokenizer


def library_ids(tokenizer, texts):
    return [each.ids for each in tokenizer.encode_batch_fast(texts, add_special_tokens=False)]


def our_ids(tokenizer, texts):
    batch = tokenizer.encode_batch(texts, add_special_tokens=False)
    return [
        ids[mask == 1].tolist()
        for ids, mask in zip(batch["input_ids"], batch["attention_mask"], strict=True)
    ]


def precompiled():
    """SentencePiece's own normalizer, which XLM-R and ALBERT have."""
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["a b"]), model_writer=model, model_type="char", minloglevel=2
    )
    return normal.Precompiled(
        ModelProto.FromString(model.getvalue()).normalizer_spec.precompiled_charsmap
    )


def framed(cls, sep, between, ids, second=0):
    return processors.TemplateProcessing(
        single=f"{cls} $A {sep}",
        pair=f"{cls} $A {between} $B:{second} {sep}:{second}",
        special_tokens=[(token, ids[token]) for token in (cls, sep)],
    )


def training_lines():
    lines = [line for path in SAMPLES for line in path.read_text("utf-8").splitlines()]
    return [*lines, *["".join(HARD), " ".join(HARD)] * 9]


def trained(family, special, normalizer, pre_tokenizer, **options):
    unknown = "[UNK]" if "[UNK]" in special else "<unk>"
    model, trainer = {
        "wordpiece": (models.WordPiece(unk_token=unknown), trainers.WordPieceTrainer),
        "words": (models.WordLevel(unk_token=unknown), trainers.WordLevelTrainer),
        "bpe": (models.BPE(), trainers.BpeTrainer),
        "unigram": (models.Unigram(), trainers.UnigramTrainer),
    }[family]
    tokenizer = Tokenizer(model)
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizer
    if family == "bpe":
        options["initial_alphabet"] = split.ByteLevel.alphabet()
        tokenizer.decoder = decoders.ByteLevel()
    if family == "unigram":
        options["unk_token"] = unknown
    options = {"vocab_size": 2000, "special_tokens": special, "show_progress": False} | options
    tokenizer.train_from_iterator(training_lines(), trainer(**options))
    ids = tokenizer.get_vocab()
    if "[CLS]" in special:
        tokenizer.post_processor = framed("[CLS]", "[SEP]", "[SEP]", ids, int(family != "bpe"))
    else:
        tokenizer.post_processor = processors.RobertaProcessing(
            ("</s>", ids["</s>"]), ("<s>", ids["<s>"])
        )
    return tokenizer


def with_prefix_space():
    return split.ByteLevel(add_prefix_space=True)


def split_by(pattern):
    only_to_bytes = split.ByteLevel(add_prefix_space=False, use_regex=False)
    return split.Sequence([split.Split(Regex(pattern), "isolated"), only_to_bytes])


def of_characters(normalizer, pre_tokenizer, added=()):
    """BPE as in SentencePiece. Some characters fall back to bytes, and some merges take a ▁."""
    learner = Tokenizer(models.BPE())
    learner.normalizer = normal.Replace(" ", "▁")
    learner.pre_tokenizer = split.Split(Regex("> *▁<|▁*[^▁>]+"), "isolated")
    options = {"vocab_size": 2000, "limit_alphabet": 500, "show_progress": False}
    learner.train_from_iterator(training_lines(), trainers.BpeTrainer(**options))
    learned = json.loads(learner.to_str())["model"]
    tokens = [*ROBERTAS, *(f"<0x{byte:02X}>" for byte in range(256)), *learned["vocab"]]
    ids = {token: id_ for id_, token in enumerate(tokens)}
    merges = list(map(tuple, learned["merges"]))
    tokenizer = Tokenizer(models.BPE(ids, merges, unk_token="<unk>", byte_fallback=True))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    tokenizer.post_processor = framed("<s>", "</s>", "</s>", ids)
    tokenizer.add_special_tokens(ROBERTAS)
    tokenizer.add_tokens([AddedToken(token, normalized=False) for token in added])
    return tokenizer


def with_model(tokenizer, change):
    content = json.loads(tokenizer.to_str())
    change(content["model"])
    return Tokenizer.from_str(json.dumps(content))


def ignoring_merges(model):
    """With fewer merges, many words are tokens that merging would not make."""
    model.update(ignore_merges=True, merges=model["merges"][::2])


def without_a_byte(model):
    """As in SmolLM2, where the library then leaves it out."""
    model["vocab"]["<none>"] = model["vocab"].pop("Ĥ")
    model["merges"] = [merge for merge in model["merges"] if "Ĥ" not in merge]


def make_all():
    charsmap = precompiled()
    byte_level = split.ByteLevel(add_prefix_space=False)
    metaspace = split.Sequence([split.WhitespaceSplit(), split.Metaspace()])
    quotes = [normal.Replace("``", '"'), normal.Replace("''", '"')]
    alberts = normal.Sequence(
        [*quotes, normal.NFKD(), normal.StripAccents(), normal.Lowercase(), charsmap]
    )
    merging = normal.Sequence([charsmap, normal.Replace(Regex(" {2,}"), " ")])
    digits = split.Sequence([split.Digits(individual_digits=True), byte_level])
    marking, gemmas = normal.Replace(" ", "▁"), ["\n", "\n\n", "\t", "▁▁", "<b>"]
    debertas = normal.Sequence([normal.Strip(), *merging])
    to_mark = normal.Replace(Regex(" {2,}"), "▁")
    stripping = normal.Sequence([normal.Lowercase(), charsmap, normal.Strip(left=False), to_mark])
    cased = normal.BertNormalizer(lowercase=False)
    made = {
        "bert": trained("wordpiece", BERTS, cased, split.BertPreTokenizer()),
        "mpnet": trained(
            "wordpiece", [*ROBERTAS, "[PAD]", "[UNK]", "[MASK]"], cased, split.BertPreTokenizer()
        ),
        "roberta": trained("bpe", ROBERTAS, None, byte_level),
        "modern": trained("bpe", BERTS, normal.NFC(), byte_level),
        "xlmr": trained("unigram", ROBERTAS, charsmap, metaspace),
        "albert": trained("unigram", ["<pad>", "<unk>", *BERTS[2:]], alberts, metaspace),
        "spaced": trained("unigram", ROBERTAS, merging, split.Metaspace()),
        "words": trained("words", BERTS, normal.NFKC(), split.WhitespaceSplit(), vocab_size=9000),
        "digits": with_model(trained("bpe", ROBERTAS, None, digits), without_a_byte),
        "prefixed": trained("bpe", BERTS, normal.NFC(), with_prefix_space()),
        "llama3": with_model(trained("bpe", ROBERTAS, None, split_by(LLAMA3)), ignoring_merges),
        "qwen2": trained("bpe", ROBERTAS, normal.NFC(), split_by(LLAMA3.replace("{1,3}", ""))),
        "mmbert": of_characters(marking, split.Metaspace(), gemmas),
        "gemma": of_characters(marking, split.Split(" ", "merged_with_previous"), gemmas),
        "llama2": of_characters(normal.Sequence([normal.Prepend("▁"), marking]), None),
        "llama2_first": of_characters(None, split.Metaspace("▁", "first", split=False), gemmas),
        "deberta": trained("unigram", ROBERTAS, debertas, split.Metaspace()),
        "stripped": trained("unigram", ROBERTAS, stripping, split.Metaspace()),
        "numbers": trained(
            "bpe", ROBERTAS, None, split.Sequence([split.Digits(), with_prefix_space()])
        ),
        "uncached": trained("bpe", ROBERTAS, None, split_by(r"\w+ ?")),
        "first": trained("unigram", ROBERTAS, None, split.Metaspace(prepend_scheme="first")),
    }
    spaces = [" " * count for count in range(2, 25)]
    for name in "modern", "prefixed":
        made[name].add_tokens([*spaces, "|||IP_ADDRESS|||", "[unused1]", "[unused12]", "e\u0301e"])
    made["qwen2"].add_tokens([AddedToken("<b>", normalized=False)])
    made["numbers"].add_tokens(["<b>"])
    made["spaced"].add_tokens([AddedToken("aaa", normalized=True), "ﬁ½"])
    made["mpnet"].enable_truncation(8)
    made["mpnet"].enable_padding(length=8)
    return made


@pytest.fixture(scope="session")
def tokenizer_files(tmp_path_factory):
    """Each kind's `tokenizer.json`, in a folder of its own."""
    root = tmp_path_factory.mktemp("tokenizers")
    paths = {
        name: write(root / name / "tokenizer.json", each.to_str())
        for name, each in make_all().items()
    }
    roles = {"pad_token": "<pad>", "mask_token": {"content": "<mask>"}, "unk_token": "[UNK]"}
    write(root / "mpnet" / "tokenizer_config.json", json.dumps(roles))
    return paths


def changed(path, folder, change):
    """A copy of a `tokenizer.json` in another folder, after a function has changed its content."""
    content = json.loads(path.read_text("utf-8"))
    change(content)
    return write(folder / "tokenizer.json", json.dumps(content))
