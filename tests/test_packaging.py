"""Installed outside the checkout, the package runs the sample."""

import os
import shutil
import subprocess
import sys

import pytest
from support import ROOT

pytestmark = pytest.mark.peers


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_runs_the_sample(tmp_path, source):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    run("git", "clone", ROOT, tmp_path / "clone")
    package = f"git+{(tmp_path / 'clone').as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "build", tmp_path / "clone", "--outdir", tmp_path / "dist")
        [package] = (tmp_path / "dist").glob("*.whl")

    # A bare environment, so that a dependency which setup.cfg forgets is missed.
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    programs = tmp_path / "venv" / "bin"
    run(programs / "pip", "install", "--no-compile", package)
    for name in "configs", "sample_corpus":
        shutil.copytree(ROOT / name, tmp_path / "work" / name)
    shutil.rmtree(tmp_path / "clone")
    elsewhere = {"cwd": tmp_path / "work", "env": os.environ | {"PYTHONPATH": ""}}
    assert "bert-data train" in run(
        programs / "bert-data", "run", "configs/sample.toml", **elsewhere
    )
    assert "[CLS]" in run(programs / "bert-data", "inspect", "out/shards", **elsewhere)
    by_name = [
        "sample_corpus/ko.txt",
        "--vocab",
        "FacebookAI/xlm-roberta-base",
        "--objective",
        "mlm",
    ]
    run(programs / "bert-data", "create-pretraining", *by_name, "--output-dir", "xlmr", **elsewhere)
    assert "</s>" in run(programs / "bert-data", "inspect", "xlmr", **elsewhere)
    assert list((tmp_path / "venv").glob("lib/*/site-packages/bert_data/py.typed"))
    shutil.rmtree(tmp_path / "venv")
