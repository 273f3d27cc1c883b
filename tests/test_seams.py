"""A new format is one module, and one line in `settings`."""

import pickle
import sys
from types import SimpleNamespace

import numpy as np
from support import ENGLISH, SAMPLES, load_all, shard_bytes, write

from bert_data import create_pretraining, open_dataset
from bert_data.config import settings
from bert_data.io import files
from bert_data.readers.documents import Document
from bert_data.readers.input_format import InputFormat
from bert_data.sampling.batch import concatenate
from bert_data.shards.shard import Parsed, Shard
from bert_data.shards.shard_format import ShardFormat


class SentencesBetweenBars(InputFormat):
    needs_splitting = False

    def documents(self, input_file, settings, notes):
        with input_file.open() as file:
            for number, line in enumerate(file, 1):
                yield Document(line.decode().strip().split("|"), number)


class PickledShard(Shard):
    def load(self):
        return pickle.loads(files.read_bytes(self.path))

    def count(self):
        return len(self.load()[1]["input_ids"])

    def find_layout(self):
        return self.load()[0]

    def blocks(self, layout):
        yield Parsed(self.load()[1], np.arange(self.count()), [])

    def take(self, numbers, layout):
        return {name: array[numbers] for name, array in self.load()[1].items()}


class Pickled(ShardFormat):
    def write(self, file, batches, layout):
        file.write(pickle.dumps((layout, concatenate(list(batches)))))

    def open(self, path):
        return PickledShard(path)

    def how_to_load(self, folder, layout):
        return "load with", "pickle"


def test_a_new_input_format(monkeypatch, sample_vocab, tmp_path):
    module = SimpleNamespace(FORMAT=SentencesBetweenBars())
    monkeypatch.setitem(sys.modules, "bert_data.readers.formats.bars", module)
    monkeypatch.setitem(settings.INPUT_FORMATS, "bars", settings.InputEntry((".bars",), ()))
    text = ENGLISH.read_text("utf-8").strip().replace("\n", "|").replace("||", "\n")
    create_pretraining(write(tmp_path / "in.bars", text), sample_vocab, tmp_path / "a")
    create_pretraining(ENGLISH, sample_vocab, tmp_path / "b")
    assert shard_bytes(tmp_path / "a") == shard_bytes(tmp_path / "b")


def test_a_new_shard_format(cli, monkeypatch, sample_shards, sample_vocab, tmp_path):
    monkeypatch.setitem(sys.modules, "bert_data.shards.pickled", SimpleNamespace(FORMAT=Pickled()))
    monkeypatch.setitem(settings.SHARD_FORMATS, "pickled", ())
    create_pretraining(SAMPLES, sample_vocab, tmp_path, format="pickled", num_shards=2)
    expected = load_all(sample_shards)
    for path in tmp_path, tmp_path / "train-*.pickled":
        assert all((array == expected[name]).all() for name, array in load_all(path).items())
        assert open_dataset(path)[-1].tokens == open_dataset(sample_shards)[-1].tokens
        cli("validate", path)
