"""Made-up text in five languages, tokenizers for it, and the script of each token."""

import json
import random

import numpy as np
from small_tokenizers import BERTS, ROBERTAS, framed
from support import SAMPLES, write
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from bert_data.tokenizers.bpe.byte_level import BYTE_CHARACTERS
from bert_data.tokenizers.files.loading import open_tokenizer

SCRIPTS = {
    "Latin": (ord("a"), ord("z")),
    "Hangul": (ord("가"), ord("힣")),
    "Han": (0x4E00, 0x9FFF),
    "kana": (ord("ぁ"), ord("ん")),
    "Thai": (ord("ก"), ord("ฮ")),
}


def made_up_words(draw, script, letters, lengths):
    alphabet = [chr(SCRIPTS[script][0] + number) for number in range(letters)]
    return ["".join(draw.choices(alphabet, k=draw.choice(lengths))) for _ in range(400)]


def documents_in_five_languages(each=40, seed=0):
    """English and Korean from the samples, and Chinese, Japanese and Thai that only look real."""
    draw = random.Random(seed)
    han = made_up_words(draw, "Han", 300, [1, 2, 2, 3])
    kana = made_up_words(draw, "kana", 50, [1, 2, 3, 5])
    thai = made_up_words(draw, "Thai", 40, [2, 3, 4, 6])

    def clauses(words, between, end):
        parts = ("".join(draw.choices(words, k=draw.randint(4, 12))) for _ in range(2))
        return between.join(parts) + end

    styles = [(han, "，", "。"), (han + kana, "、", "。"), (thai, " ", "")]
    documents = [[clauses(*style) for _ in range(10)] for style in styles for _ in range(each)]
    for path in SAMPLES:
        lines = list(filter(None, path.read_text("utf-8").splitlines()))
        documents += [draw.sample(lines, 10) for _ in range(each)]
    draw.shuffle(documents)
    return documents


def write_documents(path, documents):
    return write(path, "\n\n".join(map("\n".join, documents)) + "\n")


def train_tokenizer(family, lines, folder, size=3000):
    """A `tokenizer.json` of "wordpiece", "bpe" or "unigram"."""
    special = BERTS if family == "wordpiece" else ROBERTAS
    options = {"vocab_size": size, "special_tokens": special, "show_progress": False}
    if family == "wordpiece":
        tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]"))
        tokenizer.normalizer = normalizers.BertNormalizer(lowercase=False)
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        trainer = trainers.WordPieceTrainer(**options)
    elif family == "bpe":
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
        trainer = trainers.BpeTrainer(initial_alphabet=list(BYTE_CHARACTERS), **options)
    else:
        tokenizer = Tokenizer(models.Unigram())
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
        trainer = trainers.UnigramTrainer(unk_token="<unk>", **options)
    tokenizer.train_from_iterator(lines, trainer)
    cls, sep = ("[CLS]", "[SEP]") if family == "wordpiece" else ("<s>", "</s>")
    tokenizer.post_processor = framed(cls, sep, sep, tokenizer.get_vocab(), second=1)
    return write(folder / "tokenizer.json", tokenizer.to_str())


def byte_level_vocabulary(folder, pairs):
    """RoBERTa's kind of vocabulary, with a merge for each of these pairs of bytes."""
    merges = [[BYTE_CHARACTERS[byte] for byte in pair] for pair in pairs]
    tokens = [*ROBERTAS, *BYTE_CHARACTERS, *map("".join, merges)]
    write(folder / "vocab.json", json.dumps({token: id_ for id_, token in enumerate(tokens)}))
    write(folder / "merges.txt", "".join(f"{left} {right}\n" for left, right in merges))
    return open_tokenizer(folder)


def first_characters(ids, vocabulary):
    """For each token of running text, the code point that its first byte but for spaces is of."""
    spellings = [vocabulary.token_bytes[id_].lstrip(b" ") or b" " for id_ in ids]
    text = b"".join(spellings).decode(errors="surrogateescape")
    widths = [len(char.encode(errors="surrogateescape")) for char in text]
    starts = np.cumsum([0, *map(len, spellings[:-1])])
    return np.repeat([*map(ord, text)], widths)[starts]
