"""Every row that is read is used, or counted with a reason."""

import gzip
import json
import random
import re

import pytest
from support import write

from bert_data.readers import chunks, decoding

ARTICLES = '<doc id="1" title="A">\nA\n\n</doc>\n<doc id="2" title="B">\nB\nRain.\n</doc>\n'


@pytest.mark.parametrize(
    ("name", "content", "options", "report"),
    [
        ("a.jsonl", '{"text": "Rain."}\n\n{"text": " "}\n{"text": []}', "", "2 rows with no text"),
        ("a.csv", "id,text\n1,Rain.\n2,\n,\n\n", "", "2 rows with no text"),
        ("a.csv", "Reviews\nMay\n\nid,text\n1,Rain.", "", "2 rows above a header"),
        ("a.csv", "id,text\n1,Rain.\n\ufeffid,text\n", "", "1 repeated header"),
        ("a", ARTICLES + '<doc id="3">', "--input-format wikiextractor", "2 articles with no text"),
        (
            "a",
            '{"title": "A", "text": "A"}\n{"title": "B", "text": "Rain."}',
            "--input-format wikiextractor",
            "1 article with no text",
        ),
        (
            "a.jsonl",
            '{"title": NaN, "parts": [{"text": "Rain."}, {"text": null}, {"image": 1}]}',
            "--text-key title --text-key parts.text",
            "3 null or missing values",
        ),
        (
            "a.json",
            '[{"rows": [{"text": "Rain."}]}, {"rows": null}, {"other": []}]',
            "--rows-key rows",
            "2 entries without --rows-key",
        ),
        (
            "a.txt",
            "# 1\nRain.\n# 2",
            "--document-pattern ^#",
            "2 lines that match --document-pattern",
        ),
        ("a.txt", b"Ra\xff\xe2\x82in.\xe2", "--encoding-errors ignore", "4 invalid bytes"),
        ("a.csv", b"text\nRain.\xff", "--encoding-errors ignore", "1 invalid byte"),
        (
            "a.jsonl",
            r'{"text": "Rain.\ud83d"}',
            "--encoding-errors ignore",
            "1 half of a surrogate pair",
        ),
    ],
    ids=range(12),
)
def test_what_is_passed_over_is_reported(cli, tmp_path, name, content, options, report):
    path = write(tmp_path / name, content)
    result = cli("prepare", path, "--output", tmp_path / "out.txt", *options.split())
    assert (tmp_path / "out.txt").read_text() == "Rain.\n"
    assert f"passed over {report}." in result.stderr


@pytest.mark.parametrize("errors", ["ignore", "replace"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp949", "utf-16-le"])
def test_counting_invalid_bytes_leaves_the_text_as_python_decodes_it(encoding, errors):
    from bert_data.config.settings import CorpusSettings
    from bert_data.readers.notes import ReadingNotes

    data, notes = random.Random(0).randbytes(5000), ReadingNotes()
    decoder = decoding.TextDecoder(CorpusSettings(encoding=encoding, encoding_errors=errors), notes)
    text = decoder.decode(data[:2501], False) + decoder.decode(data[2501:], True)
    assert text == data.decode(encoding, errors)
    kept = len(data.decode(encoding, "ignore").encode(encoding))
    assert notes.passed_over == {"invalid_bytes": len(data) - kept}


def test_a_stray_line_among_articles_costs_one_row(read, caplog):
    content = ARTICLES + "A stray line.\n" + ARTICLES
    assert read("a", content, input_format="wikiextractor", skip_bad_rows=True) == "Rain.||Rain.|"
    assert "1 bad row passed over" in caplog.text


ROWS = {
    "jsonl": {
        "good": ['{"text": "Rain."}', '{"text": "Rain.", "x": NaN}', '{"text": ["Rain.", ""]}'],
        "empty": ['{"text": ""}', '{"text": "\\n"}'],
        "bad": ['{"text": "cut', '{"text": 5}', '{"text": null}', "7", r'{"text": "\ud83d"}'],
    },
    "csv": {
        "good": ["1,Rain.", '1,"Rain,\nsnow."', '1,"Say ""rain""."', '1,A 5" disk.', "1,A.\rB."],
        "empty": ["1,", ",", '1,""'],
        "bad": ['1,"Open', "1,a,b", '1,"Shut" early'],
    },
}


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz", "a.csv"])
def test_rows_used_and_rows_counted_add_up(cli, tmp_path, monkeypatch, name, seed):
    monkeypatch.setattr(chunks, "_SMALLEST_CHUNK", 300)
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 101)
    draw, samples = random.Random(seed), ROWS[name.split(".")[1]]
    kinds = draw.choices(list(samples), [6, 1, 1], k=400)
    rows = [draw.choice(samples[kind]) for kind in kinds]
    text = "\n".join(["id,text"] * name.endswith("csv") + rows).encode()
    path = write(tmp_path / name, gzip.compress(text) if name.endswith("gz") else text)
    result = cli("prepare", path, "--output", tmp_path / "out.txt", "--skip-bad-rows")
    patterns = {
        "good": r"documents +(\d+)",
        "empty": r"(\d+) rows with no",
        "bad": r"(\d+) bad row",
    }
    counts = {kind: int(re.search(it, result.output)[1]) for kind, it in patterns.items()}
    assert counts == {kind: kinds.count(kind) for kind in samples}


def test_every_manifest_and_summary_has_the_counts(cli, sample_vocab, tmp_path):
    rows = write(tmp_path / "a.csv", "Reviews\nid,text\n1,It rained.\n2,\n3\n4,We left.")
    text = [rows, "--skip-bad-rows"]
    commands = {
        ".out.txt.manifest.json": ["prepare", *text, "--output", tmp_path / "out.txt"],
        "new/vocab_manifest.json": ["build-vocab", *text],
        "more/vocab_manifest.json": ["vocab", "extend", *text, "--vocab", sample_vocab],
        "store/store_manifest.json": ["encode", *text, "--vocab", sample_vocab],
        "shards/manifest.json": ["create-pretraining", tmp_path / "store", "--objective", "mlm"],
    }
    for name, command in commands.items():
        folder = ["--output-dir", (tmp_path / name).parent] if "/" in name else []
        assert "1 row with no text, 1 row above a header" in cli(*command, *folder).stdout
        statistics = json.loads((tmp_path / name).read_text("utf-8"))["statistics"]
        assert statistics["skipped_rows"] == 1
        assert statistics["passed_over"] == {"empty_rows": 1, "rows_above_header": 1}
