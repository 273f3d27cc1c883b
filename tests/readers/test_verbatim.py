"""`--verbatim`: each document's ids are those of its whole text, as it stands."""

import gzip
import json
import unicodedata
from itertools import pairwise

import numpy as np
import pytest
from support import ENGLISH, KOREAN, shard_bytes, write

from bert_data import FullTokenizer, UsageError, create_pretraining, encode

SPECIAL_TOKENS = "[PAD] [UNK] [CLS] [SEP] [MASK]"
CODE = "def f(x):\r\n    return x  # e\u0301\n\n\n\tpass \n"
DOCUMENTS = [CODE, "  Rain fell. We left.", *KOREAN.read_text("utf-8").split("\n\n")[:3]]
AS_LINES = "".join(json.dumps({"text": text}) + "\n" for text in [*DOCUMENTS, "", " \n"]).encode()


def stored_ids(inputs, vocab, folder, **options):
    manifest = encode(inputs, vocab, folder, verbatim=True, max_unk_rate=1, **options)
    ids = np.fromfile(folder / "corpus_text_sentence.bin", manifest["id_type"])
    bounds = np.load(folder / "sentence_offsets.npy")[np.load(folder / "document_offsets.npy")]
    return [ids[start:stop].tolist() for start, stop in pairwise(bounds)]


@pytest.mark.peers
@pytest.mark.parametrize(
    ("model", "names"),
    [
        ("FacebookAI/roberta-base", ["vocab.json", "merges.txt"]),
        ("google-bert/bert-base-multilingual-cased", ["vocab.txt", "tokenizer_config.json"]),
    ],
)
def test_the_ids_equal_hugging_faces(pretrained, tmp_path, model, names):
    from tokenizers import Tokenizer

    theirs = Tokenizer.from_file(str(pretrained(model, "tokenizer.json") / "tokenizer.json"))
    blocks = "\n  a\r\n b\r\n \r\nc\n\n\nd\n"
    for number, text in enumerate(DOCUMENTS):
        write(tmp_path / "files" / str(number), text)
    cases = [
        (write(tmp_path / "a.jsonl", AS_LINES), {}, DOCUMENTS),
        (write(tmp_path / "a.jsonl.gz", gzip.compress(AS_LINES)), {}, DOCUMENTS),
        (tmp_path / "files", {"document_end": "file"}, DOCUMENTS),
        (write(tmp_path / "blocks", blocks), {}, ["  a\r\n b", "c", "d"]),
        (tmp_path / "blocks", {"document_end": "line"}, ["  a", " b", "c", "d"]),
        (tmp_path / "blocks", {"document_pattern": "^c$"}, ["\n  a\r\n b\r\n ", "\n\nd"]),
    ]
    vocab = pretrained(model, *names)
    for number, (inputs, options, texts) in enumerate(cases):
        expected = [theirs.encode(text, add_special_tokens=False).ids for text in texts]
        assert stored_ids(inputs, vocab, tmp_path / f"store{number}", **options) == expected


def test_nothing_is_composed_or_split(cli, sample_vocab, tmp_path):
    tokenizer, path = FullTokenizer(sample_vocab), write(tmp_path / "a.jsonl", AS_LINES)
    expected = [tokenizer.convert_tokens_to_ids(tokenizer.tokenize(text)) for text in DOCUMENTS]
    assert stored_ids(path, sample_vocab, tmp_path / "store") == expected
    options = ["--vocab", sample_vocab, "--input-format", "jsonl", "--verbatim", "--ids"]
    lines = cli("tokenize", path, *options).stdout.splitlines()
    assert [[*map(int, line.split())] for line in lines] == expected
    cli("build-vocab", path, "--verbatim", "--output-dir", tmp_path / "vocab")
    assert "##\u0301" in (tmp_path / "vocab" / "vocab.txt").read_text("utf-8").split()


def test_it_is_for_mlm_and_long_documents_are_no_fault(sample_vocab, tmp_path, caplog):
    encode(ENGLISH, sample_vocab, tmp_path / "store", verbatim=True)
    for name, inputs, options in ("a", ENGLISH, {"verbatim": True}), ("b", tmp_path / "store", {}):
        with pytest.raises(UsageError, match="add --objective mlm"):
            create_pretraining(inputs, sample_vocab, tmp_path / name, **options)
        create_pretraining(inputs, sample_vocab, tmp_path / name, objective="mlm", **options)
    assert shard_bytes(tmp_path / "a") == shard_bytes(tmp_path / "b")
    assert "WARNING" not in caplog.text


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz", "a.txt"])
def test_nfc_composes_only_when_it_is_given(sample_vocab, tmp_path, name):
    def ids(form, **options):
        text = unicodedata.normalize(form, "비가 왔다.\r\n\n  우리는 갔다.\n")
        content = (json.dumps({"text": text}) if "jsonl" in name else text).encode()
        path = write(tmp_path / name, gzip.compress(content) if name.endswith("gz") else content)
        options |= {"document_end": "file"} if name == "a.txt" else {}
        return stored_ids(path, sample_vocab, tmp_path / "store", overwrite=True, **options)

    assert ids("NFD", nfc=True) == ids("NFC") != ids("NFD") == ids("NFD", nfc=False)


@pytest.mark.parametrize(
    ("tokens", "text"), [("비가 왔다", "비가 왔다"), ("café cafe thé the", "café thé")]
)
def test_the_advice_for_decomposed_text_works(cli, tmp_path, tokens, text):
    vocab = write(tmp_path / "vocab.txt", "\n".join(f"{SPECIAL_TOKENS} {tokens}".split()))
    path = write(tmp_path / "a.txt", unicodedata.normalize("NFD", text))
    command = ["encode", path, "--vocab", vocab, "--verbatim", "--no-lower-case", "--output-dir"]
    assert "compose it with --nfc" in cli(*command, tmp_path / "store", code=1).stderr
    assert "0.00%" in cli(*command, tmp_path / "store", "--nfc").stdout


def test_a_command_is_the_same_if_it_composes_the_same(cli, sample_vocab, tmp_path):
    command = ["encode", ENGLISH, "--vocab", sample_vocab, "--output-dir"]
    cli(*command, tmp_path / "split")
    assert "up to date" in cli(*command, tmp_path / "split", "--nfc").stderr
    command += [tmp_path / "whole", "--verbatim"]
    cli(*command)
    assert "up to date" in cli(*command, "--no-nfc").stderr
    assert "--nfc was false, and is now true" in cli(*command, "--nfc", code=1).stderr
