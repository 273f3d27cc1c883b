import html
import json
import re
from html.parser import HTMLParser

import nbclient
import nbformat
import numpy as np
import pytest
from support import ENGLISH, KOREAN, ROOT, SPECIALS, load_all, true_ids, write, write_vocab

from bert_data import create_pretraining, open_dataset


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data if self.lasttag != "style" else ""


def test_the_figures_are_those_of_the_records(cli, sample_shards):
    stats = json.loads(cli("stats", sample_shards, "--json", "--batch-size", 100).stdout)
    assert stats == open_dataset(sample_shards).stats(batch_size=100)
    batch = load_all(sample_shards)
    lengths, predictions = batch["input_mask"].sum(axis=1), batch["masked_lm_weights"].sum()
    changed = (batch["input_ids"] != true_ids(batch)).sum()
    expected = {
        "instances": len(lengths),
        "tokens": lengths.sum(),
        "mean_length": lengths.mean(),
        "padding_share": 1 - batch["input_mask"].mean(),
        "masking_rate": predictions / lengths.sum(),
        "masked_share": (batch["input_ids"] == 4).sum() / predictions,
        "kept_share": 1 - changed / predictions,
        "label_balance": batch["next_sentence_labels"].mean(),
        "vocab_used": len(set(true_ids(batch).flat) - {0, 2, 3}),
        "steps_per_epoch": len(lengths) // 100,
    }
    assert {name: stats[name] for name in expected} == pytest.approx(expected, rel=1e-5)
    assert stats["length_counts"] == np.bincount(lengths).tolist()
    assert stats["warnings"] == [] and 0 < stats["truncated_share"] < 0.2
    assert open_dataset(sample_shards)[:10].stats()["tokens"] == lengths[:10].sum()


@pytest.mark.parametrize(
    ("corpus", "options", "concern"),
    [
        (ENGLISH, {"max_seq_length": 2048}, "are padding"),
        (ENGLISH, {"max_seq_length": 256, "max_predictions_per_seq": 5}, "from 5 to 38"),
        (KOREAN, {"lower_case": True, "max_unk_rate": 1}, "are [UNK]"),
        (KOREAN, {"lower_case": True, "max_unk_rate": 1, "dupe_factor": 99}, "ever occurs"),
    ],
)
def test_unhealthy_data_is_flagged(cli, sample_vocab, tmp_path, corpus, options, concern):
    create_pretraining(corpus, sample_vocab, tmp_path, **options)
    assert concern in cli("stats", tmp_path).stderr


@pytest.mark.parametrize(
    ("lines", "concern"),
    [([99] * 9, "lost to truncation"), ([1] * 80 + [2] * 20, "are random next")],
)
def test_unhealthy_pairs_are_flagged(cli, sample_vocab, tmp_path, lines, concern):
    """Two of these sentences nearly fill an instance, so most of a third is trimmed away."""
    text = write(tmp_path / "text", "\n".join(("the " * 62 + "\n") * count for count in lines))
    create_pretraining(text, sample_vocab, tmp_path / "out", short_seq_prob=0)
    assert concern in cli("stats", tmp_path / "out").stderr


def test_the_wrong_vocabulary_is_flagged(cli, sample_shards, tmp_path):
    vocab = write_vocab(tmp_path / "vocab.txt", SPECIALS[::-1])
    warnings = cli("stats", sample_shards, "--vocab", vocab).stderr
    assert "past the end of the vocabulary" in warnings and "0% of the predictions" in warnings


def test_an_instance_shows_segments_predictions_label_and_padding(sample_shards):
    instance = next(
        each
        for each in open_dataset(sample_shards)
        if len({p.kind for p in each.predictions}) == 3 and len(each.tokens) < 128
    )
    page = Page(instance._repr_html_())
    assert instance.label in page.text and f"+ {128 - len(instance.tokens)} padding" in page.text
    assert "A[CLS]" in page.text and "[SEP]B" in page.text
    marks = re.findall(r'<mark class="bd-piece bd-(\w+)" title="(.*?)">', instance._repr_html_())
    for (kind, title), each in zip(marks, instance.predictions, strict=True):
        assert kind == each.kind and html.unescape(title).startswith(f"{each.true_token} (id ")


def test_a_dataset_shows_a_card_and_a_small_sample_its_instances(sample_shards):
    data = open_dataset(sample_shards)
    assert f"instances{len(data):,}" in Page(data._repr_html_()).text
    assert Page(data.sample(4)._repr_html_()).text.count("A[CLS]") == 4
    assert "instances0 of" in Page(data[:0]._repr_html_()).text


def test_corpus_text_stays_text_and_the_report_loads_nothing(cli, tmp_path):
    attack = "<script/src=//x>"
    vocab = write_vocab(tmp_path / "vocab.txt", [*SPECIALS, attack, "a", '##"><img/onerror=x>'])
    corpus = write(tmp_path / "corpus.txt", f"a {attack} a <\n{attack} a\n\n" * 9)
    folder = tmp_path / "<iframe>"
    create_pretraining(corpus, vocab, folder, protect=[attack], masked_lm_prob=0.5)
    cli("stats", folder, "--html", tmp_path / "report.html")
    data = open_dataset(folder)
    views = [data, data[:10], data[0], data.stats()]
    report = (tmp_path / "report.html").read_text("utf-8")
    for page in map(Page, [report, *(view._repr_html_() for view in views)]):
        assert attack in page.text or "<iframe>" in page.text
        assert not page.tags & {"script", "img", "iframe", "link"}
    assert "svg" in Page(report).tags and "unknown words< (9)" in Page(report).text
    assert "url(" not in report and "http" not in report


def test_the_report_does_not_replace_a_shard(cli, tmp_path, sample_shards):
    precious = write(tmp_path / "old.tfrecord", "precious")
    cli("stats", sample_shards, "--html", precious, code=2)
    assert precious.read_text() == "precious"


@pytest.mark.slow
def test_the_notebook_runs_from_top_to_bottom(tmp_path):
    for sample in (ROOT / "sample_corpus").iterdir():
        write(tmp_path / "sample_corpus" / sample.name, sample.read_bytes())
    (tmp_path / "notebooks").mkdir()
    notebook = nbformat.read(ROOT / "notebooks" / "inspect_tfrecords.ipynb", as_version=4)
    client = nbclient.NotebookClient(
        notebook, resources={"metadata": {"path": tmp_path / "notebooks"}}
    )
    client.km = client.create_kernel_manager()
    client.km.ip = "127.0.0.1"
    client.execute(cleanup_kc=True)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("text/html" in output.get("data", {}) for output in outputs) == 9
    assert "(8, 96)" in outputs[-1]["data"]["text/plain"]
