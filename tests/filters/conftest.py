import pytest
from planting import dropped_in, write_documents

from bert_data import encode


@pytest.fixture
def clean(tmp_path, sample_vocab):
    """Cleans documents. Gives each dropped one's reason, and what it is like, by their numbers."""

    def run(documents, vocab=sample_vocab, **options):
        lines = write_documents(tmp_path / "text.txt", documents)
        options = {"overwrite": True, "max_unk_rate": 1} | options
        run.manifest = encode(tmp_path / "text.txt", vocab, tmp_path / "store", **options)
        run.examples = run.manifest["sources"][0]["dropped"]["examples"]
        return {
            lines.index(each["line"]): (each["reason"], lines.index(each["like"]["line"]))
            if "like" in each
            else each["reason"]
            for each in dropped_in(tmp_path / "store")
        }

    return run
