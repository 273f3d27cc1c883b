"""What an earlier release stored still opens. Add a folder for each new format; change none."""

import json
import shutil

import pytest
from support import ROOT, contents, tree

from bert_data import FullTokenizer, __version__, open_dataset, open_stream

RELEASED = ROOT / "tests/released"


@pytest.fixture(params=sorted(RELEASED.glob("format-*")), ids=lambda path: path.name)
def released(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "released")


def test_its_vocabulary_and_shards_open_whole(cli, released):
    assert FullTokenizer(released / "vocab").tokenize("Rain <url>") == ["rain", "<url>"]
    data = open_dataset(released / "shards")
    assert len(list(data)) == data.stats()["instances"] == len(data) > 0
    assert data[0].true_tokens[0] == "[CLS]"
    cli("validate", released / "shards")


def test_its_config_finds_nothing_left_to_do(cli, released):
    before = contents(released / "shards")
    assert cli("run", released / "config.toml").stderr.count("is up to date") == 3
    assert contents(released / "shards") == before


@pytest.fixture(params=["format-2", "format-3"])
def with_store(request, tmp_path):
    return shutil.copytree(RELEASED / request.param, tmp_path / "released")


@pytest.mark.parametrize("kind", ["mixed", "packed", "mds"])
def test_each_kind_of_shards_opens_whole_and_is_up_to_date(cli, with_store, kind):
    data = open_dataset(with_store / kind)
    assert len(list(data)) == data.stats()["instances"] > 0
    assert {origin.source for each in data for origin in each.origins} == {"weather", "reviews"}
    cli("validate", with_store / kind)
    assert cli("run", with_store / f"{kind}.toml").stderr.count("is up to date") == 2


@pytest.mark.parametrize("kind", ["mixed", "packed", "mds"])
def test_its_store_still_gives_its_instances(cli, with_store, kind):
    """Their masks may differ between releases."""
    released = (with_store / kind).rename(with_store / "released")
    assert cli("run", with_store / f"{kind}.toml").stderr.count("is up to date") == 1
    assert unmasked(with_store / kind) == unmasked(released)
    cli("validate", with_store / "store")


def unmasked(folder):
    return [
        (each.true_tokens, each.origins, len(each.predictions)) for each in open_dataset(folder)
    ]


@pytest.fixture
def third(tmp_path):
    return shutil.copytree(RELEASED / "format-3", tmp_path / "released")


def test_the_cleaned_text_of_format_3_keeps_its_split_through_to_parquet(cli, third):
    assert cli("run", third / "parquet.toml").stderr.count("is up to date") == 2
    released = (third / "parquet").rename(third / "released")
    cli(
        "create-pretraining",
        third / "cleaned",
        "--vocab",
        third / "vocab",
        "--output-dir",
        third / "new",
        "--objective",
        "mlm",
        "--max-seq-length",
        32,
        "--dupe-factor",
        1,
    )
    for split in "train", "eval":
        old, new = (open_dataset(it, split=split) for it in (released, third / "new"))
        assert [each.true_tokens for each in new] == [each.true_tokens for each in old] != []


def test_the_stream_of_format_3_has_the_rows_that_its_checkpoints_count_on(third):
    rows = [each.true_tokens for each in open_stream(third / "stream.toml")]
    assert rows == json.loads((third / "stream_rows.json").read_text("utf-8"))


def test_its_config_says_which_release_wrote_each_output_and_writes_nothing(cli, released):
    before = tree(released)
    release = json.loads(before["shards/manifest.json"])["bert_data_version"]
    notes = cli("run", released / "config.toml").stderr
    outdated = 0 if release == __version__ else 3
    assert notes.count(f"written by release {release}") == outdated
    assert notes.count("--overwrite makes it") == outdated
    assert tree(released) == before

    cli("run", released / "config.toml", "--overwrite")
    notes = cli("run", released / "config.toml").stderr
    assert notes.count("is up to date") == 3 and "written by" not in notes
