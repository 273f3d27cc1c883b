"""A new filter is one module, and the option that names it."""

import sys
from dataclasses import fields
from types import SimpleNamespace

from planting import dropped_in
from support import write

from bert_data import encode
from bert_data.config.settings import CleaningSettings
from bert_data.filters.chain import DocumentFilter
from bert_data.filters.log import Cause


class Questions(DocumentFilter):
    label = "Dropping questions"
    cause = Cause("question", "ends in a question mark", "--drop-questions")

    @staticmethod
    def rejects(settings, part):
        return [text.rstrip().endswith("?") for text in part.texts()]


def test_a_new_filter(monkeypatch, sample_vocab, tmp_path):
    monkeypatch.setitem(sys.modules, "bert_data.filters.toy", SimpleNamespace(FILTER=Questions()))
    [option] = (each for each in fields(CleaningSettings) if each.name == "drop_junk")
    monkeypatch.setattr(option, "metadata", {**option.metadata, "filter": "toy"})

    text = write(tmp_path / "text", "Is it?\nIt is.\n\nIt is.\nIs it?\n")
    [source] = encode(text, sample_vocab, tmp_path / "store", drop_junk=True)["sources"]
    assert [(it["line"], it["reason"]) for it in dropped_in(tmp_path / "store")] == [
        (4, "question")
    ]
    assert source["documents"] == source["dropped"]["by_reason"]["question"]["documents"] == 1
