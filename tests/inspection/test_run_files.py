"""`stats`, `inspect`, `validate` and `run`, on a file with a stream."""

import json
import re
import shlex
import shutil
from xml.etree import ElementTree

import pytest
from support import ENGLISH, KOREAN, ROOT, write

import bert_data
from bert_data import open_dataset, open_stream
from bert_data.inspection import stream_statistics
from bert_data.inspection.stream_backend import StreamBackend

HOSTILE = '<script>"ko"&'
PHASES = f"""
[stream]
inputs = ["store"]
masking = "token"

[[phase]]
tokens = 24_000
max_seq_length = 32
masked_lm_prob = [0.4, 0.2]
shares = {{ en = 0.75, '{HOSTILE}' = 0.25 }}

[[phase]]
tokens = 8_000
max_seq_length = 64
masked_lm_prob = 0.1
shares = {{ '{HOSTILE}' = 1 }}
"""


@pytest.fixture(scope="module")
def store(tmp_path_factory, sample_vocab):
    folder = tmp_path_factory.mktemp("run") / "store"
    sources = [{"name": "en", "inputs": [ENGLISH]}, {"name": HOSTILE, "inputs": [KOREAN]}]
    bert_data.encode(sources=sources, vocab=sample_vocab, output_dir=folder, eval_fraction=0.2)
    return folder


@pytest.fixture(scope="module")
def run(store):
    return write(store.parent / "run.toml", PHASES)


@pytest.fixture(scope="module")
def long_run(store):
    return write(store.parent / "long.toml", PHASES.replace("24_000", "32e9"))


def rows(cli, *arguments):
    return list(map(json.loads, cli("inspect", *arguments, "--json").stdout.splitlines()))


def chart(report, description):
    [markup] = re.findall(f'<svg[^>]*aria-label="{description}.*?</svg>', report)
    return ElementTree.fromstring(markup)


def line_of(svg):
    """A chart's points: how far along its axis each is, and its value by the gridlines' labels."""
    axis, labels = svg.find("line"), [it for it in svg.iter("text") if it.text]
    left, right, bottom = (float(axis.get(name)) for name in ("x1", "x2", "y1"))
    top, most = float(labels[4].get("y")) - 4, float(labels[4].text.strip("%"))
    points = (map(float, it.split(",")) for it in svg.find("polyline").get("points").split())
    return [
        (round((x - left) / (right - left), 2), round(most * (bottom - y) / (bottom - top)))
        for x, y in points
    ]


def test_stats_gives_the_plan(cli, run):
    stats = json.loads(cli("stats", run, "--json").stdout)
    assert stats == open_stream(run).stats()
    first, second = stats["plan"]["phases"]
    assert (first["rows"], second["first_row"], second["rows"]) == (750, 750, 125)
    english, korean = stats["plan"]["sources"]
    assert english["share"] == pytest.approx(0.75 * 0.75)
    tokens = sum(
        len(it.tokens) - 2 * len(it.origins) for it in open_stream(run).find(source=HOSTILE)
    )
    assert korean["passes"] == pytest.approx(tokens / korean["tokens"], rel=0.05)

    result = cli("stats", run)
    assert re.search(r"Phase 2\n  rows +125 \(750 to 874\)", result.stdout)
    assert re.search("source en +not used", result.stdout) and "40% to 20%" in result.stdout
    assert not result.stderr


def test_stats_of_a_long_run_warns_once_and_gives_shares_of_its_sample(cli, long_run, monkeypatch):
    monkeypatch.setattr(stream_statistics, "_MOST_TOKENS_MEASURED", 1 << 14)
    result = cli("stats", long_run)
    assert result.stderr.count("goes over source en") == 1
    shares = re.findall(r"([\d.]+)%", result.stdout.split("Lengths")[1])
    assert sum(map(float, shares)) == pytest.approx(100, abs=0.5)


def test_the_report_draws_the_run(cli, run, tmp_path):
    cli("stats", run, "--html", tmp_path / "report.html")
    for report in (tmp_path / "report.html").read_text(), open_stream(run).stats()._repr_html_():
        assert line_of(chart(report, "Length over")) == [(0, 32), (0.75, 32), (0.75, 64), (1, 64)]
        assert line_of(chart(report, "Masking")) == [(0, 40), (0.75, 20), (0.75, 10), (1, 10)]
        mix = chart(report, "Each source")
        bands = {it.find("title").text: float(it.get("height")) for it in mix.iter("rect")}
        assert bands == {
            "en: 75.0% of phase 1": 90,
            f"{HOSTILE}: 25.0% of phase 1": 30,
            f"{HOSTILE}: 100.0% of phase 2": 120,
        }
        assert [it.text for it in mix.iter("text")][-4:] == ["0", "10k", "20k", "30k"]
        assert "<script" not in report


def test_the_least_of_many_sources_share_a_colour(tmp_path, sample_vocab):
    texts = [write(tmp_path / f"{n}.txt", f"It was {n}.\n" * 20 * (n + 1)) for n in range(10)]
    sources = [{"name": f"s{n}", "inputs": [text]} for n, text in enumerate(texts)]
    bert_data.encode(sources=sources, vocab=sample_vocab, output_dir=tmp_path / "store")
    report = open_stream(tmp_path / "store", masking="none").stats()._repr_html_()
    names = [it.text.split(":")[0] for it in chart(report, "Each source").iter("title")]
    assert names == ["s9", "s8", "s7", "s6", "s5", "s4", "s3", "3 others"]
    assert "Masking rate" not in report


def test_a_small_source_with_many_unknown_tokens_is_warned_of(tmp_path, sample_vocab):
    odd = write(tmp_path / "odd.txt", "It was ᚠᚢᚦ.\n" * 5)
    sources = [{"name": "en", "inputs": [ENGLISH]}, {"name": "odd", "inputs": [odd]}]
    store = tmp_path / "store"
    bert_data.encode(sources=sources, vocab=sample_vocab, output_dir=store, max_unk_rate=1)
    [warning] = open_stream(store).stats()["warnings"]
    assert "odd" in warning and "[UNK]" in warning
    assert not open_stream(store, shares={"en": 1}).stats()["warnings"]


def test_a_slice_and_an_eval_set_say_what_they_are(run):
    stream = open_stream(run)
    card = stream[700:800]._repr_html_()
    assert "50, from #700 to #749" in card and "50, from #750 to #799" in card
    assert "phase 2, " in stream[749:751]._repr_html_()
    held_out = stream.eval_sets()["en"]
    assert "documents of en" in held_out._repr_html_() and "phase" not in held_out._repr_html_()
    assert held_out.stats()["plan"] is None is held_out[0].phase
    assert "<script" not in card + stream._repr_html_() + stream.eval_sets()[HOSTILE]._repr_html_()


def test_inspect_starts_at_any_row(cli, long_run):
    stream = open_stream(long_run)
    expected = [it.to_dict() for it in stream[10**9 - 1 : 10**9 + 1]]
    assert [(it["index"], it["phase"]) for it in expected] == [(10**9 - 1, 1), (10**9, 2)]
    assert rows(cli, long_run, "--start", "999,999,999", "--limit", 2) == expected
    shown = cli("inspect", long_run, "--start", "1e9", "--limit", 1).stdout
    assert shown.startswith("#1000000000  phase 2, ")
    assert f"{KOREAN}:{stream[10**9].origins[0].line}" in shown


def test_inspect_starts_at_any_row_of_shards(cli, sample_shards):
    data = open_dataset(sample_shards)
    last = [data[-2].to_dict(), data[-1].to_dict()]
    assert rows(cli, sample_shards, "--start", len(data) - 2) == last
    assert (last[1]["index"], last[1]["phase"]) == (len(data) - 1, None)
    assert "past the end" in cli("inspect", sample_shards, "--start", len(data), code=2).stderr


def test_inspect_searches_from_its_start(cli, run):
    expected = [it.to_dict() for it in open_stream(run)[300:].find("the", source="en", limit=3)]
    assert (
        rows(cli, run, "--start", 300, "--grep", "the", "--source", "en", "--limit", 3) == expected
    )
    assert len(expected) == 3
    assert "No instance matches" in cli("inspect", run, "--start", 750, "--source", "en").stderr


def test_a_search_of_a_run_prints_each_match_before_it_looks_for_the_next(cli, run, monkeypatch):
    def find(self, text, source):
        yield 7
        raise bert_data.BertDataError("stopped")

    monkeypatch.setattr(StreamBackend, "find", find)
    assert cli("inspect", run, "--grep", "the", code=1).stdout.startswith("#7 ")


def test_an_eval_set_is_chosen_by_its_source(cli, run):
    held_out, flags = open_stream(run).eval_sets()["en"], ("--split", "eval", "--source", "en")
    assert rows(cli, run, *flags, "--limit", 1) == [held_out[0].to_dict()]
    assert json.loads(cli("stats", run, *flags, "--json").stdout) == held_out.stats()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("inspect --start 875", "--start 875 is past the end of its 875 rows; give a row from 0"),
        ("inspect --start -1", "not a whole number"),
        ("inspect --start 1.5", "not a whole number"),
        ("inspect --start inf", "not a whole number"),
        ("inspect --source eng", "did you mean 'en'"),
        ("inspect --split eval", "add --source"),
        ("inspect --split eval --source eng", "has no eval set of 'eng'"),
        ("stats --split test", "has no 'test' split"),
        ("stats --source en", "add --split eval"),
        ("validate --vocab vocab.txt", "leave out --vocab"),
    ],
)
def test_bad_options_are_refused(cli, run, arguments, message):
    assert message in cli(*arguments.split(), run, code=2).stderr


def test_inspecting_a_store_says_how_to_get_rows(cli, store, tmp_path):
    [inputs] = re.findall(r"inputs = \[.*\]", cli("inspect", store, code=1).stderr)
    result = cli("inspect", write(tmp_path / "run.toml", f"[stream]\n{inputs}"))
    assert result.stdout.startswith("#0  phase 1") and "Warning" not in result.stderr


def test_validate_checks_the_options_and_the_stores(cli, run, tmp_path):
    assert re.fullmatch(
        "the options of 2 phases, and a store .*: no faults\n", cli("validate", run).stdout
    )
    shutil.copytree(run.parent / "store", tmp_path / "store")
    copy = write(tmp_path / "run.toml", PHASES.replace("en =", "eng ="))
    assert "did you mean 'en'" in cli("validate", copy, code=2).stderr

    write(copy, PHASES)
    ids = next((tmp_path / "store").glob("*.bin"))
    ids.write_bytes(ids.read_bytes()[::-1])
    assert ids.name in cli("validate", copy, code=1).stdout


@pytest.fixture
def config(tmp_path):
    shutil.copytree(ROOT / "sample_corpus", tmp_path / "sample_corpus")
    return write(tmp_path / "my configs" / "run.toml", (ROOT / "configs/stream.toml").read_text())


def test_the_shipped_stream_is_healthy_and_run_names_the_next_command(cli, config):
    result = cli("run", config)
    [command] = re.findall("next +(bert-data train .*)", result.stdout)
    assert shlex.split(command)[2] == str(config) and "750 rows of 64" in result.stdout
    assert not cli("stats", config).stderr and [*open_stream(config).eval_sets()] == ["en", "ko"]


def test_run_takes_a_file_with_only_a_stream(cli, run, store, tmp_path):
    assert "bert-data train" in cli("run", run).stdout
    table = f"[[source]]\ninputs = ['{store}']\nname = "
    weighted = f"{table}'en'\nshare = 0.9\n{table}'{HOSTILE}'\n[stream]"
    assert "90.0% of the text" in cli("run", write(tmp_path / "run.toml", weighted)).stdout


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("batch_size = 4", "bach_size = 4", "phase 2: unknown option 'bach_size'"),
        ("en = 0.3", "en = 0.4", "shares add up to 1.1"),
        ("en = 0.3", "eng = 0.3", "there is no source 'eng'; did you mean 'en'"),
        ("\n[stream]", '\n[stream]\ninputs = ["stroe"]', "stroe is not a token store"),
        ("\n[stream]", "\n[steam]", "did you mean 'stream'"),
        ('\n[stream]\nmasking = "whole-word"', "", "has no [stream] table"),
    ],
)
def test_run_checks_the_stream_before_any_work(cli, config, old, new, message):
    write(config, config.read_text().replace(old, new))
    assert message in cli("run", config, code=2).stderr
    assert not (config.parent.parent / "out").exists()
