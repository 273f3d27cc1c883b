"""A receipt is named by what its task reads and the settings that it uses."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import pytest

from bert_data.config.settings import InstanceSettings
from bert_data.engine.job import Job
from bert_data.engine.tasks import hash_identity
from bert_data.io.files import HashedFile

done = []


class Repeated(NamedTuple):
    file: HashedFile
    lengths: dict[int, int]


def repeat(times, text, path) -> Repeated:
    done.append(text)
    return Repeated(HashedFile.write(path, text.encode() * times), {times: len(text)})


def test_a_task_is_done_once_whatever_its_stage_is_called_or_its_place_in_it(tmp_path):
    def run(name, times, texts):
        done.clear()
        results = Job(tmp_path, 1, None).run(name, partial(repeat, times), texts)
        assert all(result.lengths == {times: 1} for result in results)
        return [result.file.path.read_text() for result in results], done

    assert run("One", 2, ["a", "b", "a"]) == (["aa", "bb", "aa"], ["a", "b"])
    assert run("Other", 2, ["c", "b"]) == (["cc", "bb"], ["c"])
    assert run("One", 3, ["a"]) == (["aaa"], ["a"])
    assert run("One", 2, ["a"]) == (["aa"], [])


def test_a_receipt_holds_in_a_moved_folder_but_not_for_a_changed_file(tmp_path):
    def run(folder):
        done.clear()
        [result] = Job(folder, 1, None).run("One", partial(repeat, 2), ["a"])
        assert result.file.path.parent == folder and result.file.path.read_text() == "aa"
        return result.file.path, bool(done)

    (tmp_path / "here").mkdir()
    run(tmp_path / "here")
    path, was_done = run((tmp_path / "here").rename(tmp_path / "there"))
    assert not was_done
    path.write_text("ab")
    assert run(tmp_path / "there") == (path, True)


def repeat_by_name(text, path) -> dict[str, Repeated]:
    return {text: repeat(2, text, path)}


def test_a_file_within_a_dict_is_checked_too(tmp_path):
    for _ in range(2):
        [result] = Job(tmp_path, 1, None).run("One", repeat_by_name, ["a"])
        assert result["a"].file.path.read_text() == "aa"
        result["a"].file.path.write_text("ab")


def test_a_file_counts_by_its_content_and_settings_by_their_values():
    here, moved, changed = (HashedFile(Path(p), xxh3) for p, xxh3 in ["a1", "b1", "a2"])
    assert hash_identity(here) == hash_identity(moved) != hash_identity(changed)
    assert hash_identity(InstanceSettings()) != hash_identity(InstanceSettings(random_seed=1))


def test_what_could_hide_a_setting_is_refused():
    hidden = 1
    for value in Path("a"), object(), lambda: hidden:
        with pytest.raises(TypeError):
            hash_identity(value)


def test_no_receipt_outlives_a_change_to_the_code(tmp_path, monkeypatch):
    def key():
        return Job(tmp_path, 1, None).stage("One", partial(repeat, 2)).task("a").key

    before = key()
    monkeypatch.setattr("bert_data.engine.tasks.source_hash", lambda: "other")
    assert key() != before
