"""Output that another release wrote, by its own rules, is neither refused nor mixed with ours."""

import json
import shutil
import zipfile

import pytest
from support import ENGLISH, KOREAN, SAMPLES, tree, write

from bert_data import create_pretraining

COMMANDS = {
    "prepare": (["prepare", "--output", "out/text"], "out/.text.manifest.json"),
    "build-vocab": (["build-vocab", "--output-dir", "out"], "out/vocab_manifest.json"),
    "extend": (
        ["vocab", "extend", "--vocab", "vocab", "--output-dir", "out"],
        "out/vocab_manifest.json",
    ),
    "encode": (["encode", "--vocab", "vocab", "--output-dir", "out"], "out/store_manifest.json"),
    "shards": (
        ["create-pretraining", "--vocab", "vocab", "--output-dir", "out"],
        "out/manifest.json",
    ),
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, sample_vocab):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(sample_vocab, "vocab")
    write(tmp_path / "data/train.txt", ENGLISH.read_bytes())
    write(tmp_path / "data/test.txt", KOREAN.read_bytes())
    write(tmp_path / "data/README.md", "About the data.\n")


def backdate(path, **changes):
    recipe = json.loads(path.read_text())
    write(path, json.dumps(recipe | {"bert_data_version": "0.2.0"} | changes))


@pytest.fixture(params=COMMANDS)
def command(request, cli, tmp_path):
    """A command whose output is of an older release, which read every file of `data`."""
    command, manifest = COMMANDS[request.param]
    cli(*command, "data/README.md", "data/test.txt", "data/train.txt")
    backdate(tmp_path / manifest)
    return command


def assert_is_left_alone(cli, *command):
    before = tree(".")
    notes = cli(*command).stderr
    assert "written by release 0.2.0" in notes and "--overwrite makes it anew" in notes
    assert tree(".") == before
    return notes


def test_other_rules_for_finding_files_are_no_other_command(cli, command, tmp_path):
    assert "lacks data" not in assert_is_left_alone(cli, *command, "data")
    write(tmp_path / "data/train-2.txt", "That release passed me over.\n")
    assert "lacks data/train-2.txt" in assert_is_left_alone(cli, *command, "data")
    write(tmp_path / "data/train-3.txt", b"\0\0 This release refuses me.")
    assert_is_left_alone(cli, *command, "data")


def test_another_command_is_still_refused(cli, command, tmp_path):
    before = tree("out")
    extra = write(tmp_path / "more.txt", "More text.\n")
    for arguments in ["data", "--no-nfc"], ["data", extra], ["data/train.txt"]:
        assert "a run of release 0.2.0" in cli(*command, *arguments, code=1).stderr
    write(tmp_path / "data/train.txt", "Other text.\n")
    assert "--overwrite" in cli(*command, "data", code=1).stderr
    assert tree("out") == before


def test_verbatim_text_that_was_recorded_as_composed_is_of_the_same_command(cli, tmp_path):
    command, manifest = COMMANDS["encode"]
    cli(*command, "data", "--verbatim")
    settings = json.loads((tmp_path / manifest).read_text())["settings"]
    backdate(tmp_path / manifest, settings=settings | {"nfc": True})
    assert_is_left_alone(cli, *command, "data", "--verbatim")


def test_the_members_of_an_archive_are_known_by_the_archive(cli, tmp_path):
    with zipfile.ZipFile("data.zip", "w") as archive:
        archive.write("data/train.txt")
    command, manifest = COMMANDS["prepare"]
    cli(*command, "data.zip")
    [read] = json.loads((tmp_path / manifest).read_text())["inputs"]
    passed_over_now = read | {"fingerprint": read["fingerprint"].replace("train", "test")}
    backdate(tmp_path / manifest, inputs=[passed_over_now, read])
    assert_is_left_alone(cli, *command, "data.zip")


def test_a_tokenizer_that_is_loaded_otherwise_is_no_other_tokenizer(cli, tmp_path):
    command, manifest = COMMANDS["encode"]
    cli(*command, "data")
    backdate(tmp_path / manifest)
    for change in "--lower-case", "--protect=the":
        cli(*command, "data", change, code=1)
    tokens = (tmp_path / "vocab/vocab.txt").read_text()
    (tmp_path / "vocab/tokenizer.json").unlink()
    write(tmp_path / "vocab/vocab.txt", tokens.replace("\nthe\n", "\nthethe\n"))
    assert "the vocabulary changed" in cli(*command, "data", code=1).stderr

    write(tmp_path / "vocab/vocab.txt", tokens + "<added>\n")
    write(tmp_path / "vocab/tokenizer_config.json", '{"do_lower_case": true}')
    assert_is_left_alone(cli, *command, "data")
    write(tmp_path / "vocab/tokenizer_config.json", "refused now")
    assert_is_left_alone(cli, *command, "data")


def test_an_interrupted_folder_loses_all_its_old_shards_before_it_gets_a_new_one(tmp_path):
    def stop_after(shards):
        def progress(stage, done, total):
            if (stage, done) == ("Writing train", shards):
                raise KeyboardInterrupt

        return progress

    options = {"num_shards": 9, "workers": 1}
    with pytest.raises(KeyboardInterrupt):
        create_pretraining(ENGLISH, "vocab", "out", progress=stop_after(5), **options)
    backdate(tmp_path / "out/.manifest.pending")
    with pytest.raises(KeyboardInterrupt):
        create_pretraining(SAMPLES, "vocab", "out", progress=stop_after(0), **options)
    assert not list(tmp_path.glob("out/train-*"))
    for folder in "out", "fresh":
        create_pretraining(SAMPLES, "vocab", folder, **options)
    assert tree("out") == tree("fresh")


def test_a_damaged_folder_is_repaired_only_with_its_own_bytes(cli, tmp_path):
    command = ["create-pretraining", ENGLISH, "--vocab", "vocab", "--output-dir", "out"]
    cli(*command)
    manifest, [shard] = tmp_path / "out/manifest.json", tmp_path.glob("out/train-*")
    backdate(manifest)
    whole = tree("out")
    shard.unlink()
    assert "repaired" in cli(*command).stderr and tree("out") == whole

    [record] = json.loads(manifest.read_text())["shards"]
    backdate(manifest, shards=[record | {"xxh3": "0" * 16}])
    shard.unlink()
    error = cli(*command, code=1).stderr
    assert "bert-data was 0.2.0" in error and "--overwrite" in error and not shard.exists()
