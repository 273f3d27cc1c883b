"""Sentences get the ids that they have in running text."""

import numpy as np
import pytest
from multilingual import documents_in_five_languages, train_tokenizer, write_documents
from small_tokenizers import by_library, changed, library_ids
from support import write

from bert_data import encode
from bert_data.tokenizers.spacing import find_spacing

UNSPACED = [each for each in documents_in_five_languages(10) if each[0].endswith("。")]


def stored_ids(store):
    is_wide = '"id_type": "int32"' in (store / "store_manifest.json").read_text("utf-8")
    return np.fromfile(store / "corpus_text_sentence.bin", "i4" if is_wide else "u2").tolist()


def ids_of(documents, path):
    return [id_ for ids in library_ids(by_library(path), documents) for id_ in ids]


@pytest.fixture(scope="module")
def tokenizers(tmp_path_factory):
    lines = [line for document in UNSPACED for line in document] + ["It rains , a bit !"] * 9
    made = {
        it: train_tokenizer(it, lines, tmp_path_factory.mktemp(it)) for it in ("bpe", "unigram")
    }
    changes = {
        "normalized": ("unigram", lambda file: file.update(normalizer={"type": "NFC"})),
        "library": ("unigram", lambda file: file["pre_tokenizer"].update(prepend_scheme="first")),
        "prefix space": ("bpe", lambda file: file["pre_tokenizer"].update(add_prefix_space=True)),
    }
    for name, (family, change) in changes.items():
        made[name] = changed(made[family], tmp_path_factory.mktemp("changed"), change)
    return made


@pytest.mark.parametrize("kind", ["bpe", "unigram", "normalized", "library", "prefix space"])
def test_chinese_and_japanese_sentences_get_no_space(tokenizers, tmp_path, kind):
    encode(write_documents(tmp_path / "text", UNSPACED), tokenizers[kind], tmp_path / "store")
    assert stored_ids(tmp_path / "store") == ids_of([*map("".join, UNSPACED)], tokenizers[kind])


@pytest.mark.parametrize("line_end", ["\n", " \r\n", "\r"])
@pytest.mark.parametrize("kind", ["bpe", "unigram"])
def test_nor_where_a_file_is_cut_into_tasks(tokenizers, tmp_path, monkeypatch, kind, line_end):
    monkeypatch.setattr("bert_data.readers.chunks._SMALLEST_CHUNK", 1)
    text = write_documents(tmp_path / "text", UNSPACED).read_text("utf-8").replace("\n", line_end)
    encode(write(tmp_path / "text", text), tokenizers[kind], tmp_path / "store")
    assert stored_ids(tmp_path / "store") == ids_of([*map("".join, UNSPACED)], tokenizers[kind])


@pytest.mark.parametrize(
    ("text", "attached"),
    [
        ("今天天气很好。\n他在北京。\n", [1]),
        ("他说：“好！”\n2008年。\n", [1]),
        ("你好吗?\n好。\n\n再见。\n", [1]),
        ("然后走了；\n好（笑）\n他在北京。\n", [1, 2]),
        ("《기생충》\n영화이다.\n", []),
        ("今天 天气 很 好 。\n他 在 北京 。\n", []),
        ("历史\n他在北京。\n", []),
        ("It rains.\n他在北京。\n", []),
        ("“Why?”\n비가 온다!\nฝนตก\nหนัก\n", []),
    ],
)
def test_only_a_stop_in_unspaced_text_attaches_the_next_sentence(text, attached):
    assert find_spacing(text.encode()).attached == attached


@pytest.mark.peers
@pytest.mark.parametrize("model", ["FacebookAI/xlm-roberta-base", "answerdotai/ModernBERT-base"])
def test_raw_chinese_has_the_ids_of_the_models_own_tokenizer(pretrained, tmp_path, model):
    text = "今天天气很好。他在北京。"
    raw = write(tmp_path / "raw.jsonl", f'{{"text": "{text}"}}\n')
    manifest = encode(raw, model, tmp_path / "store", language="zh")
    assert manifest["statistics"]["sentences"] == 2
    theirs = ids_of([text], pretrained(model, "tokenizer.json") / "tokenizer.json")
    assert stored_ids(tmp_path / "store") == theirs
