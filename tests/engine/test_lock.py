import os
import subprocess
import sys

import pytest
from support import ENGLISH

from bert_data.engine.lock import lock_directory
from bert_data.errors import BertDataError

pytestmark = pytest.mark.slow

# Each process stands in for a host, on a filesystem where flock is missing or local to the host.
RUN_ON_HOST = """
import errno, fcntl, socket, sys

flock_mode, hostname, *arguments = sys.argv[1:]

def flock(*arguments):
    if flock_mode == "missing":
        raise OSError(errno.ENOSYS, "Function not implemented")

fcntl.flock = flock
socket.gethostname = lambda: hostname
import bert_data
from bert_data.engine import lock

lock._LEASE_SECONDS = 2

def report_progress(stage, done, total):
    if hostname == "holder":
        print("locked", flush=True)
        sys.stdin.read()

bert_data.prepare(*arguments, progress=report_progress)
"""


@pytest.mark.parametrize("flock_mode", ["missing", "local"])
def test_lock_without_shared_flock_excludes_other_hosts_until_holder_dies(tmp_path, flock_mode):
    def build_command(hostname):
        return [sys.executable, "-c", RUN_ON_HOST, flock_mode, hostname, ENGLISH, tmp_path / "text"]

    with subprocess.Popen(
        build_command("holder"), stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        assert holder.stdout.readline() == b"locked\n"
        contender = subprocess.run(build_command("other"), capture_output=True)
        holder.kill()
    assert b"another run" in contender.stderr
    subprocess.run(build_command("other"), check=True)
    assert sorted(os.listdir(tmp_path)) == [".text.manifest.json", "text"]


def test_lock_directory_while_held_raises_and_leaves_no_file(tmp_path):
    directory = tmp_path / "runs" / "model"
    with lock_directory(directory):
        (directory / "weights").touch()
        with pytest.raises(BertDataError, match="model: another run"), lock_directory(directory):
            pass
    with lock_directory(directory):
        pass
    assert os.listdir(directory) == ["weights"]


def test_lock_directory_on_error_removes_new_directories_and_keeps_the_error(tmp_path):
    with pytest.raises(PermissionError), lock_directory(tmp_path / "runs" / "model"):
        raise PermissionError
    assert os.listdir(tmp_path) == []
