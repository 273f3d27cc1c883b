import lzma
import os
import shutil
from collections import Counter
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings
from servers import gcs, hub, s3, s3_server, web  # noqa: F401
from small_tokenizers import tokenizer_files  # noqa: F401
from support import SAMPLES, SHARED, PositionCorpus

import bert_data
from bert_data.cli.main import main
from bert_data.engine.tasks import Stage
from bert_data.io.hub_requests import cap_hub_timeouts

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"  # Else `datasets` reports each load to a server.
cap_hub_timeouts()  # Tests download through the Hub's own libraries too.

# These import TensorFlow, start a server or unpack a real corpus.
SLOW_FIXTURES = {"tf", "google_tokenization", "s3_server", "web", "hub", "shared"}

# Seeded, and with no deadline, since a kernel's first call may compile it.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also run the tests marked `peers`")
    parser.addoption("--quick", action="store_true", help="leave out the slow tests")
    parser.addoption(
        "--whole-corpora",
        action="store_true",
        help="compare tokenizers on every line of the real corpora, not on every 20th",
    )


def is_slow(item):
    uses_slow_fixture = not SLOW_FIXTURES.isdisjoint(item.fixturenames)
    return uses_slow_fixture or item.get_closest_marker("slow") or item.get_closest_marker("peers")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--quick"):
        config.hook.pytest_deselected(items=list(filter(is_slow, items)))
        items[:] = [item for item in items if not is_slow(item)]
    if not config.getoption("--all"):
        for item in items:
            if item.get_closest_marker("peers"):
                item.add_marker(pytest.mark.skip(reason="needs `scripts/test --all`"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Some tests log lone surrogates, which pytest-xdist cannot send between its processes."""
    report = yield
    report.sections = [
        (title, text.encode(errors="backslashreplace").decode()) for title, text in report.sections
    ]
    return report


@pytest.fixture(autouse=True)
def no_hub(request, monkeypatch):
    """A mistyped path may have the form of a model's name, and is not to be asked for."""
    if not request.node.get_closest_marker("peers"):
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")


@pytest.fixture
def cli():
    """Runs a command in this process, and checks its exit code."""

    def invoke(*arguments, code=0, input=None):
        result = CliRunner().invoke(main, list(map(str, arguments)), input, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return invoke


@pytest.fixture
def tasks_run(monkeypatch):
    """Counts the tasks of each stage that are done, rather than recalled."""
    run, keep_receipt = Counter(), Stage.keep_receipt

    def counting(stage, task, outcome):
        run[stage.name] += 1
        keep_receipt(stage, task, outcome)

    monkeypatch.setattr(Stage, "keep_receipt", counting)
    return run


@pytest.fixture(scope="session")
def sample_vocab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample") / "vocab"
    bert_data.build_vocab(SAMPLES, folder, vocab_size=3000)
    return folder


@pytest.fixture(scope="session")
def sample_shards(tmp_path_factory, sample_vocab):
    """Shared between tests: copy it before changing it."""
    folder = tmp_path_factory.mktemp("sample") / "shards"
    bert_data.create_pretraining(SAMPLES, sample_vocab, folder, num_shards=3)
    return folder


@pytest.fixture(scope="session")
def positions(tmp_path_factory):
    return PositionCorpus(tmp_path_factory.mktemp("positions"))


@pytest.fixture(scope="session")
def tf():
    import tensorflow

    return tensorflow


@pytest.fixture
def megatron(monkeypatch):
    """Import Megatron, and afterwards undo its patch of torch, which breaks unpickling tensors."""
    import torch

    monkeypatch.setattr(torch.storage, "_load_from_bytes", torch.storage._load_from_bytes)
    import megatron.core  # noqa: F401


@pytest.fixture(scope="session")
def google_tokenization():
    from absl import flags
    from bert import tokenization

    flags.FLAGS.mark_as_parsed()
    return tokenization


@pytest.fixture(scope="session")
def googles_script(google_tokenization):
    from absl.testing import flagsaver
    from bert import create_pretraining_data

    def run(**flags):
        with flagsaver.flagsaver(**flags):
            create_pretraining_data.main(None)

    return run


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """Unpacks a file of real data, which is too large to be part of the project."""
    folder = tmp_path_factory.mktemp("shared")

    def unpack(name):
        packed, unpacked = SHARED / f"{name}.xz", folder / name
        if not packed.exists():
            pytest.skip(f"needs real data at ../shared/{name}.xz")
        if not unpacked.exists():
            unpacked.parent.mkdir(parents=True, exist_ok=True)
            with lzma.open(packed) as source, unpacked.open("wb") as target:
                shutil.copyfileobj(source, target)
        return unpacked

    return unpack


@pytest.fixture(scope="session")
def pretrained(tmp_path_factory):
    """A folder with just these files of a model on the Hugging Face Hub."""

    def download(model, *names):
        from huggingface_hub import hf_hub_download

        folder = tmp_path_factory.mktemp("model")
        for name in names or ["vocab.txt"]:
            shutil.copy(hf_hub_download(model, name), folder / Path(name).name)
        return folder

    return download
