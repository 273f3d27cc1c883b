"""The README's commands run as they are written, beside a copy of the sample corpus."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

pytestmark = pytest.mark.slow

SCRIPTS, CLASSIC, RAW_FILES = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.S)


def run_after_install(block, folder):
    """`test_packaging.py` covers the first line, which installs."""
    install, commands = block.split("\n", 1)
    assert install.startswith("pip install ")
    shutil.copytree(ROOT / "sample_corpus", folder / "sample_corpus")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": folder, "env": os.environ | {"PATH": path}, "capture_output": True}
    result = subprocess.run(["sh", "-ec", commands], text=True, **options)
    assert result.returncode == 0, result.stderr
    assert "Warning:" not in result.stderr
    return result.stdout


def test_the_demo_runs(tmp_path):
    demo, test = (line.split()[0] for line in SCRIPTS.splitlines())
    assert os.access(ROOT / test, os.X_OK)
    for name in "scripts", "configs", "sample_corpus":
        shutil.copytree(ROOT / name, tmp_path / name)
    # This environment stands in for the one that it would install.
    (tmp_path / "scripts/setup").write_text("#!/bin/sh\n")
    (tmp_path / ".venv").symlink_to(sys.prefix)
    assert "[CLS]" in subprocess.check_output([demo], cwd=tmp_path, text=True)


def test_the_classic_job(tmp_path):
    printed = run_after_install(CLASSIC, tmp_path)
    assert "bert-data train out/shards" in printed and "[MASK]" in printed


@pytest.mark.peers
def test_from_raw_files_to_a_trained_model(tmp_path):
    from transformers import pipeline

    run_after_install(RAW_FILES, tmp_path)
    fill_mask = pipeline("fill-mask", tmp_path / "out/trained")
    assert fill_mask("Paris is the [MASK] of France.")[0]["token_str"] == "capital"
    shutil.rmtree(tmp_path / "out")
