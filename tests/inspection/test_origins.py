"""Where instances came from, finding them, and showing their sources."""

import fnmatch
import json
import re
import shutil

import pytest
from support import ENGLISH, KOREAN, ROOT, load_all, write

from bert_data import (
    BertDataError,
    UsageError,
    build_vocab,
    create_pretraining,
    encode,
    open_dataset,
)

MARKUP = "<script>alert(1)</script><img src=x onerror=alert(1)>\x1b[31m"


@pytest.fixture(scope="module")
def bilingual(tmp_path_factory, sample_vocab):
    folder = tmp_path_factory.mktemp("bilingual")
    sources = [{"name": "en", "inputs": ENGLISH}, {"name": "ko", "inputs": KOREAN, "repeat": 1.5}]
    create_pretraining(None, sample_vocab, folder, sources=sources, num_shards=3, dupe_factor=2)
    return folder


@pytest.mark.parametrize("split", ["train", "eval"])
@pytest.mark.parametrize(
    "options", [{}, {"objective": "sop"}, {"objective": "mlm", "cross_documents": True}]
)
def test_origins_name_the_line_where_each_document_starts(positions, tmp_path, options, split):
    sources = [{"name": "all", "inputs": positions.text, "repeat": 1.5}]
    options |= {"eval_fraction": 0.3, "num_shards": 3, "min_document_tokens": 50, "dupe_factor": 1}
    create_pretraining(None, positions.vocab, tmp_path, sources=sources, **options)
    lines = positions.text.read_text().split("\n")
    data = open_dataset(tmp_path, split)
    for instance, segments in zip(
        data, positions.segments(load_all(tmp_path, split=split)), strict=True
    ):
        expected = [f"d{positions.document_of[segment[0]]}s0t0" for segment in segments]
        assert [lines[each.line - 1].split()[0] for each in instance.origins] == expected
        assert {each[:2] for each in instance.origins} == {("all", str(positions.text))}
    every = [each.origins for each in data]
    assert data[-1].origins == every[-1] and [each.origins for each in data[::-3]] == every[::-3]


def test_no_trainers_glob_matches_a_side_file(positions, tmp_path):
    positions.create(tmp_path, eval_fraction=0.3, drop_duplicates=True)
    names = [path.name for path in tmp_path.iterdir()]
    for pattern in "*train*", "*eval*", "*-of-*":
        assert all(name.endswith(".tfrecord") for name in fnmatch.filter(names, pattern))


@pytest.mark.parametrize("text", ["the water", "of th", "세종은", "."])
def test_finding_text_and_sources(bilingual, text):
    data = open_dataset(bilingual)
    every = list(data)
    texts = [" ".join(each.true_tokens).replace(" ##", "") for each in every]
    holding = [each for each, words in zip(every, texts, strict=True) if text in words]
    assert list(data.find(text)) == holding != []
    assert list(data.find(text, limit=2)) == holding[:2]
    for name in "en", "ko":
        expected = [each for each in holding if each.origins[0].source == name]
        assert list(data.find(text, source=name)) == expected
        assert list(data[::-1].find(source=name).find(text)) == expected[::-1]


def test_inspect_finds_and_says_where_from(cli, bilingual):
    shown = cli("inspect", bilingual, "--source", "ko", "--grep", "세종은", "--limit", 1).stdout
    assert f"ko, {KOREAN}:1" in shown
    number = int(re.match(r"#(\d+)", shown)[1])
    assert repr(open_dataset(bilingual)[number]) in shown
    [origin, _] = json.loads(cli("inspect", bilingual, "--json", "--limit", 1).stdout)["origins"]
    assert origin.keys() == {"source", "file", "line"}
    assert "No instance" in cli("inspect", bilingual, "--source", "en", "--grep", "세종은").stderr
    assert "choose from en, ko" in cli("inspect", bilingual, "--source", "zh", code=2).stderr
    assert "cannot encode" in cli("inspect", bilingual, "--grep", "☃", code=2).stderr
    with pytest.raises(UsageError, match="no tokens"):
        open_dataset(bilingual).find(" ")


def test_shards_without_origins_still_open(cli):
    released = ROOT / "tests" / "released" / "format-1" / "shards"
    assert (
        open_dataset(released)[0].origins == []
        and open_dataset(released).stats()["sources"] is None
    )
    assert "no origins files" in cli("inspect", released, "--source", "corpus", code=1).stderr


def test_damaged_origins_are_noticed_and_repaired(cli, positions, tmp_path):
    positions.create(tmp_path / "out")
    for name in "origins_00000.npy", "origins_documents.npy":
        path = shutil.copytree(tmp_path / "out", tmp_path / name) / name
        content = path.read_bytes()
        path.write_bytes(content[:-8])
        with pytest.raises(BertDataError, match="does not match the manifest"):
            repr(open_dataset(path.parent)[0])
        cli("validate", path.parent, code=1)
        positions.create(path.parent)
        assert path.read_bytes() == content


def test_the_figures_of_a_source(cli, sample_vocab, tmp_path):
    sources = [
        {
            "name": "a",
            "inputs": write(tmp_path / "a", "the the\nthe ☃\n\nthe\n\nthe\n"),
            "repeat": 3,
        },
        {"name": "b", "inputs": write(tmp_path / "b", "the the the\n" * 5)},
    ]
    encode(
        None, sample_vocab, tmp_path / "s", sources=sources, drop_duplicates=True, max_unk_rate=1
    )
    create_pretraining(tmp_path / "s", output_dir=tmp_path / "o", objective="mlm", max_unk_rate=1)
    for folder in "so":
        result = cli("stats", tmp_path / folder, "--json")
        expected = {
            "documents": 2,
            "tokens": 5,
            "share_before": 0.25,
            "share_after": 0.5,
            "passes": 3,
            "unk_rate": 0.2,
            "tokens_per_word": 1,
            "length_counts": [1, 0, 1],
            "dropped": {"duplicate": {"documents": 1, "tokens": 1, "sentences": 0, "bytes": 4}},
        }
        source = json.loads(result.stdout)["sources"][0]
        assert {name: source[name] for name in expected} == expected
        assert "source a are [UNK]" in result.stderr


def test_names_and_text_stay_text(cli, tmp_path):
    document = ENGLISH.read_text("utf-8").split("\n\n")[0]
    path = write(
        tmp_path / MARKUP.replace("/", ""),
        f"{document}\n{MARKUP}\n\n{MARKUP}\n{document}\n\n{ENGLISH.read_text('utf-8')[5000:]}\n{MARKUP}",
    )
    build_vocab(path, tmp_path / "v", algorithm="byte-bpe", vocab_size=500)
    sources = [{"name": MARKUP, "inputs": path, "repeat": 2}]
    options = {"drop_near_duplicates": True, "drop_boilerplate": 2}
    encode(None, tmp_path / "v", tmp_path / "store", sources=sources, **options)
    printed = cli("create-pretraining", tmp_path / "store", "--output-dir", tmp_path / "out").output
    printed += cli("inspect", tmp_path / "out", "--source", MARKUP).output
    data = open_dataset(tmp_path / "out")
    pages = [data._repr_html_(), data[0]._repr_html_(), data.stats()._repr_html_()]
    for folder in "store", "out":
        printed += cli("stats", tmp_path / folder, "--html", tmp_path / "page.html").output
        pages.append((tmp_path / "page.html").read_text("utf-8"))
    assert "\x1b" not in printed + "".join(pages) and "\\x1b[31m" in printed
    assert all("&lt;script&gt;" in page for page in pages)
    tags = set(re.findall(r"<(\w+)", "".join(pages)))
    assert "mark" in tags and not tags & {"script", "img"}
