import os
import subprocess
import sys

import pytest
from support import ENGLISH

pytestmark = pytest.mark.slow

_PROGRAM = """
import numpy as np
from bert_data.native.jit import kernel

@kernel
def first(values):
    return values[0]

print(first(np.array([-1], np.int32)), first(np.array([0.5], np.float32)))
"""


def test_a_kernel_that_was_cached_for_other_types_is_compiled_again(tmp_path):
    program, cache = tmp_path / "program.py", tmp_path / "cache"
    program.write_text(_PROGRAM)

    def run():
        env = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
        return subprocess.check_output([sys.executable, program], env=env, text=True).split()

    assert run() == ["-1", "0.5"]
    for_integers, for_floats = sorted(cache.rglob("*.nbc"))
    for_integers.write_bytes(for_floats.read_bytes())
    assert run() == ["-1", "0.5"]


def test_a_helper_compiles_the_writer_while_the_first_run_tokenizes(sample_vocab, tmp_path):
    program = """
import sys, bert_data
from numba.core import event

with event.install_recorder("numba:compile") as recorder:
    bert_data.create_pretraining(*sys.argv[1:], workers=2)
print(*{it.data["dispatcher"].py_func.__name__ for _, it in recorder.buffer})
"""
    command = [sys.executable, "-c", program, ENGLISH, sample_vocab, tmp_path / "out"]
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    compiled_here = subprocess.check_output(command, env=env, text=True).split()
    assert "plan_next_sentence" in compiled_here
    assert "write_records" not in compiled_here
    assert any((tmp_path / "cache").rglob("*write_records*.nbc"))


def test_kernel_cache_with_two_cpus_shares_no_file(tmp_path):
    program = tmp_path / "program.py"
    program.write_text(_PROGRAM)

    def list_cache_files(host, **cpu):
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / host)} | cpu
        subprocess.run([sys.executable, program], env=env, check=True)
        return {path.name for path in (tmp_path / host).rglob("*.nb[ci]")}

    native_files = list_cache_files("native")
    baseline_files = list_cache_files("baseline", NUMBA_CPU_FEATURES="")
    assert len(native_files) == len(baseline_files) == 3
    assert native_files.isdisjoint(baseline_files)
