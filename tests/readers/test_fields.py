"""A document of a table comes with the other fields of its row, if they are asked for."""

import json

import pyarrow
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet
import pytest

from bert_data.config.settings import CorpusSettings
from bert_data.readers.finding.finder import find_source
from bert_data.readers.input_format import input_format
from bert_data.readers.notes import ReadingNotes

ROWS = [
    {"topic": "rain", "text": "Rain fell.", "author": "a"},
    {"topic": "눈", "text": "눈이 왔다.", "author": "b"},
]
WRITERS = {
    "jsonl": lambda table, path: path.write_text("\n".join(map(json.dumps, table.to_pylist()))),
    "json": lambda table, path: path.write_text(json.dumps(table.to_pylist())),
    "csv": pyarrow.csv.write_csv,
    "parquet": pyarrow.parquet.write_table,
    "arrow": pyarrow.feather.write_feather,
}


class WithTopic(CorpusSettings):
    def wants_field(self, name):
        return name == "topic"


def documents_of(format, settings, folder):
    WRITERS[format](pyarrow.Table.from_pylist(ROWS), folder / f"rows.{format}")
    [file] = find_source(folder, settings).files
    return list(input_format(file).documents(file, settings, ReadingNotes()))


@pytest.mark.parametrize("format", WRITERS)
def test_a_field_that_is_asked_for(format, tmp_path):
    documents = documents_of(format, WithTopic(), tmp_path)
    assert [(it.paragraphs, it.fields["topic"]) for it in documents] == [
        ([row["text"]], row["topic"]) for row in ROWS
    ]


@pytest.mark.parametrize("format", ["csv", "parquet", "arrow"])
def test_other_columns_are_not_read(format, tmp_path):
    first, _ = documents_of(format, WithTopic(), tmp_path)
    assert first.fields.keys() == {"text", "topic"}
