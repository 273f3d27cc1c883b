"""Tokenizers with the pipelines of recent encoders, made here so that none needs a download.

The two kinds of BPE that we have no vocabulary for are trained on the corpora.
"""

import json
from collections.abc import Sequence
from pathlib import Path

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, trainers
from tokenizers import pre_tokenizers as split

from bert_data.tokenizers.bpe.byte_level import LLAMA3_PATTERN
from bert_data.tokenizers.bpe.encoder import BYTE_TOKENS

_VOCAB_SIZE = 128_000


def like_eurobert(corpora: Sequence[Path]) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(ignore_merges=True))
    to_bytes = split.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = split.Sequence(
        [split.Split(Regex(LLAMA3_PATTERN), "isolated"), to_bytes]
    )
    tokenizer.decoder = decoders.ByteLevel()
    _train(tokenizer, corpora, initial_alphabet=split.ByteLevel.alphabet())
    return tokenizer


def like_mmbert(corpora: Sequence[Path]) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    # SentencePiece learns no merges of letters with digits or punctuation.
    tokenizer.pre_tokenizer = split.Split(
        Regex(r"▁?[\p{L}\p{M}]+|\p{N}|▁?[^▁\p{L}\p{N}]+"), "isolated"
    )
    _train(tokenizer, corpora, special_tokens=["<unk>", *BYTE_TOKENS], limit_alphabet=8000)
    tokenizer.pre_tokenizer = split.Metaspace()
    content = json.loads(tokenizer.to_str())
    del content["added_tokens"][1:]  # The bytes are tokens of the model.
    tokenizer = Tokenizer.from_str(json.dumps(content))
    tokenizer.add_tokens([AddedToken(it, normalized=False) for it in ("\n\n", "\t", "<table>")])
    return tokenizer


def with_prefix_space(roberta: Path) -> Tokenizer:
    tokenizer = Tokenizer.from_file(str(roberta / "tokenizer.json"))
    tokenizer.pre_tokenizer = split.ByteLevel(add_prefix_space=True)
    return tokenizer


def like_deberta(xlmr: Path) -> Tokenizer:
    """XLM-R's pieces, and DeBERTa-v3's steps."""
    tokenizer = Tokenizer.from_file(str(xlmr / "tokenizer.json"))
    steps = [normalizers.Strip(), tokenizer.normalizer, normalizers.Replace(Regex(" {2,}"), " ")]
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Sequence(steps), split.Metaspace()
    return tokenizer


def write_all(corpora: Sequence[Path], roberta: Path, xlmr: Path, folder: Path) -> list[Path]:
    """A folder for each, with its `tokenizer.json`."""
    made = {
        "prefix-space": with_prefix_space(roberta),
        "like-eurobert": like_eurobert(corpora),
        "like-mmbert": like_mmbert(corpora),
        "like-deberta-v3": like_deberta(xlmr),
    }
    for name, tokenizer in made.items():
        (folder / name).mkdir()
        tokenizer.save(str(folder / name / "tokenizer.json"))
    return [folder / name for name in made]


def _train(tokenizer: Tokenizer, corpora: Sequence[Path], **options: object) -> None:
    """On every fifth line, so that the rest has rare words, as text has for a real tokenizer."""
    lines = (line for path in corpora for line in path.read_text("utf-8").split("\n")[::5])
    trainer = trainers.BpeTrainer(vocab_size=_VOCAB_SIZE, show_progress=False, **options)
    tokenizer.train_from_iterator(lines, trainer)
