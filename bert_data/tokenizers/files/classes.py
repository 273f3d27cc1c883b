"""The tokenizer classes of transformers that we can match, and the steps that each one builds.

Most take only the tokens from a tokenizer.json, and build the rest from their config and defaults.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from bert_data.tokenizers.bpe.byte_level import QWEN2_PATTERN
from bert_data.tokenizers.files.config import ROLES, Configs
from bert_data.tokenizers.files.tokenizer_file import Component, byte_level
from bert_data.tokenizers.template import END_OF_TEXT

# A normalizer's steps, and a pre-tokenizer's.
Steps = tuple[list[Component], list[Component]]

_NFC = {"type": "NFC"}
_LOWERCASE = {"type": "Lowercase"}
_WHITESPACE = {"type": "WhitespaceSplit"}
_STRIP_RIGHT = {"type": "Strip", "strip_left": False, "strip_right": True}


class Rows(NamedTuple):
    """The roles of the special tokens in a row: `start A between B end`."""

    start: str
    between: str
    end: str
    has_types: bool = False


@dataclass(frozen=True)
class TokenizerClass:
    """How a class of transformers builds a tokenizer from a model's files."""

    kind: str  # of its model
    tokens: Mapping[str, str]  # its special tokens by role, unless the config names others
    rows: Rows | None = None  # None: as the file has them
    steps: Callable[[Configs, list[Component]], Steps] | None = None  # None: BERT's
    model_options: Mapping[str, Any] = field(default_factory=dict)
    # Whether the unknown token that the config names takes the place of the one in those options.
    looks_up_unknown: bool = False
    extra_tokens: tuple[str, ...] = ()
    fixed_config: Mapping[str, Any] = field(default_factory=dict)  # whatever the files say
    keeps_tokenizer_file: bool = False  # whether it uses the file's own steps


# The steps that the classes build. `precompiled` holds the file's step of that type, if any.


def _metaspace(
    configs: Configs, with_space: str = "always", without: str = "never", split: bool = True
) -> Component:
    scheme = with_space if configs.flag("add_prefix_space", True) else without
    return {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": split}


def _replace(kind: str, pattern: str, content: str) -> Component:
    return {"type": "Replace", "pattern": {kind: pattern}, "content": content}


def _split(kind: str, pattern: str, behavior: str) -> Component:
    return {"type": "Split", "pattern": {kind: pattern}, "behavior": behavior, "invert": False}


_QUOTES = [_replace("String", "``", '"'), _replace("String", "''", '"')]


def _case_and_accents(configs: Configs, by_default: bool) -> list[Component]:
    """ALBERT's steps for accents and case."""
    keeps_accents = configs.flag("keep_accents", not by_default)
    accents = [] if keeps_accents else [{"type": "NFKD"}, {"type": "StripAccents"}]
    return [*accents, _LOWERCASE] if configs.flag("do_lower_case", by_default) else accents


def _sentencepiece_normalizer(precompiled: list[Component], for_spaces: str) -> list[Component]:
    """SentencePiece's normalizer, as closely as the library's steps can match it."""
    if precompiled:
        return [*precompiled, _STRIP_RIGHT, _replace("Regex", " {2,}", for_spaces)]
    return [_replace("Regex", r"\s{2,}|[\n\r\t]", " "), _NFC, _STRIP_RIGHT]


def _gpt2(configs: Configs, precompiled: list[Component]) -> Steps:
    return [], [byte_level(configs.flag("add_prefix_space", False))]


def _gpt_neox(configs: Configs, precompiled: list[Component]) -> Steps:
    return [_NFC], [byte_level(configs.flag("add_prefix_space", False))]


def _qwen2(configs: Configs, precompiled: list[Component]) -> Steps:
    as_bytes = byte_level(configs.flag("add_prefix_space", False), use_regex=False)
    return [_NFC], [_split("Regex", QWEN2_PATTERN, "Isolated"), as_bytes]


def _herbert(configs: Configs, precompiled: list[Component]) -> Steps:
    normalizer = {
        "type": "BertNormalizer",
        "clean_text": True,
        "handle_chinese_chars": True,
        "strip_accents": False,
        "lowercase": False,
    }
    return [normalizer], [{"type": "BertPreTokenizer"}]


def _llama(configs: Configs, precompiled: list[Component]) -> Steps:
    with_space = "always" if configs.flag("legacy", False) else "first"
    return [], [_metaspace(configs, with_space, split=False)]


def _gemma(configs: Configs, precompiled: list[Component]) -> Steps:
    return [_replace("String", " ", "▁")], [_split("String", " ", "MergedWithPrevious")]


def _xlm_roberta(configs: Configs, precompiled: list[Component]) -> Steps:
    return precompiled, [_WHITESPACE, _metaspace(configs)]


def _barthez(configs: Configs, precompiled: list[Component]) -> Steps:
    return _sentencepiece_normalizer(precompiled, "▁"), [_metaspace(configs)]


def _albert(configs: Configs, precompiled: list[Component]) -> Steps:
    return [*_QUOTES, *_case_and_accents(configs, True), *precompiled], [
        _WHITESPACE,
        _metaspace(configs),
    ]


def _rembert(configs: Configs, precompiled: list[Component]) -> Steps:
    spaces = _replace("Regex", " {2,}", " ")
    return [*_QUOTES, spaces, *_case_and_accents(configs, False), *precompiled], [
        _metaspace(configs)
    ]


def _big_bird(configs: Configs, precompiled: list[Component]) -> Steps:
    return [_replace("Regex", r" +\z", ""), _replace("Regex", " {2,}", "▁")], [_metaspace(configs)]


def _deberta_v2(configs: Configs, precompiled: list[Component]) -> Steps:
    case = [_LOWERCASE] if configs.flag("do_lower_case", False) else []
    pre_tokenizers = [_metaspace(configs, without="first")]
    if configs.flag("split_by_punct", False):
        pre_tokenizers.insert(0, {"type": "Punctuation", "behavior": "Isolated"})
    return [*case, *_sentencepiece_normalizer(precompiled, " ")], pre_tokenizers


# The classes


def _roles(tokens: str) -> dict[str, str]:
    """Special tokens by role, from a list in the order of ROLES. A dash stands for none."""
    return {role: token for role, token in zip(ROLES, tokens.split(), strict=True) if token != "-"}


_BERT_ROWS = Rows("cls", "sep", "sep", has_types=True)
_ROBERTA_ROWS = Rows("cls", "sep sep", "sep")
_XLM_ROBERTA_ROWS = Rows("bos", "eos eos", "eos")
_ROBERTA_TOKENS = _roles("<s> </s> <unk> </s> <pad> <s> <mask>")
_DEBERTA_TOKENS = _roles("[CLS] [SEP] [UNK] [SEP] [PAD] [CLS] [MASK]")
_ALBERT_TOKENS = _roles("[CLS] [SEP] <unk> [SEP] <pad> [CLS] [MASK]")
_GPT2_TOKENS = dict.fromkeys(("bos", "eos", "unk"), END_OF_TEXT)

PLAIN_BPE = {
    "unk_token": None,
    "continuing_subword_prefix": None,
    "end_of_word_suffix": None,
    "fuse_unk": False,
    "byte_fallback": False,
    "ignore_merges": False,
}
_BPE_OF_CHARACTERS = PLAIN_BPE | {"fuse_unk": True, "byte_fallback": True}


def _unigram(unknown_id: int) -> dict[str, Any]:
    return {"unk_id": unknown_id, "byte_fallback": False}


_BERT = TokenizerClass("WordPiece", _roles("- - [UNK] [SEP] [PAD] [CLS] [MASK]"), _BERT_ROWS)
_ROBERTA = TokenizerClass("BPE", _ROBERTA_TOKENS, _ROBERTA_ROWS, _gpt2, PLAIN_BPE)
_GPT2 = TokenizerClass("BPE", _GPT2_TOKENS, None, _gpt2, PLAIN_BPE)
_XLM_ROBERTA = TokenizerClass(
    "Unigram", _ROBERTA_TOKENS, _XLM_ROBERTA_ROWS, _xlm_roberta, _unigram(3)
)
_ALBERT = TokenizerClass("Unigram", _ALBERT_TOKENS, _BERT_ROWS, _albert, _unigram(1))

_CLASSES = {
    "Bert DistilBert Electra LayoutLM Lxmert MobileBert SqueezeBert": _BERT,
    "ConvBert": replace(_BERT, keeps_tokenizer_file=True),
    "DPRContextEncoder DPRQuestionEncoder DPRReader": replace(
        _BERT, fixed_config={"do_lower_case": True}
    ),
    "Funnel": replace(_BERT, tokens=_roles("<s> </s> <unk> <sep> <pad> <cls> <mask>")),
    "MPNet": replace(_BERT, tokens=_ROBERTA_TOKENS | {"unk": "[UNK]"}, rows=_ROBERTA_ROWS),
    "Roberta Bart LED Longformer Mvp": _ROBERTA,
    "Luke": replace(_ROBERTA, extra_tokens=("<ent>", "<ent2>")),
    "Deberta": replace(_ROBERTA, tokens=_DEBERTA_TOKENS),
    "GPT2 CodeGen": _GPT2,
    "GPTNeoX": TokenizerClass(
        "BPE", _GPT2_TOKENS | {"pad": "<|padding|>"}, Rows("", "", ""), _gpt_neox, PLAIN_BPE
    ),
    "Qwen2": replace(_GPT2, tokens=dict.fromkeys(("eos", "unk", "pad"), END_OF_TEXT), steps=_qwen2),
    "Herbert": TokenizerClass(
        "BPE",
        _roles("- - <unk> </s> <pad> <s> <mask>"),
        _BERT_ROWS,
        _herbert,
        PLAIN_BPE | {"unk_token": "<unk>", "end_of_word_suffix": "</w>"},
        looks_up_unknown=True,
    ),
    "Llama": TokenizerClass(
        "BPE", _roles("<s> </s> <unk> - - - -"), None, _llama, _BPE_OF_CHARACTERS
    ),
    "Gemma": TokenizerClass(
        "BPE",
        _roles("<bos> <eos> <unk> - <pad> - <mask>"),
        None,
        _gemma,
        _BPE_OF_CHARACTERS | {"unk_token": "<unk>"},
        looks_up_unknown=True,
    ),
    "XLMRoberta": _XLM_ROBERTA,
    "Camembert": replace(
        _XLM_ROBERTA,
        model_options=_unigram(0),
        looks_up_unknown=True,
        extra_tokens=("<s>NOTUSED", "</s>NOTUSED", "<unk>NOTUSED"),
    ),
    "Barthez": replace(_XLM_ROBERTA, rows=None, steps=_barthez),
    "T5": TokenizerClass(
        "Unigram",
        _roles("- </s> <unk> - <pad> - -"),
        Rows("", "eos", "eos"),
        _xlm_roberta,
        _unigram(2),
        fixed_config={"add_prefix_space": True},
    ),
    "Albert": _ALBERT,
    "FNet": replace(_ALBERT, rows=None, keeps_tokenizer_file=True),
    "RemBert": replace(_ALBERT, steps=_rembert, model_options=_unigram(2)),
    "BigBird": TokenizerClass(
        "Unigram",
        _roles("<s> </s> <unk> [SEP] <pad> [CLS] [MASK]"),
        _BERT_ROWS,
        _big_bird,
        _unigram(100),
        looks_up_unknown=True,
    ),
    "DebertaV2": TokenizerClass(
        "Unigram", _DEBERTA_TOKENS, _BERT_ROWS, _deberta_v2, _unigram(1), looks_up_unknown=True
    ),
}
CLASSES = {f"{name}Tokenizer": each for names, each in _CLASSES.items() for name in names.split()}
