"""Timing whole processes, and printing the results."""

import os
import platform
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

BERT_DATA = (sys.executable, "-m", "bert_data")


class Run(NamedTuple):
    seconds: float
    megabytes: float  # peak anonymous memory of all its processes; mapped files are only cache
    output: str


def run(
    command: Sequence[object],
    env: dict[str, str] | None = None,
    each_minute: Callable[[], None] | None = None,
) -> Run:
    """Linux only, since it reads /proc. For `each_minute`, the command and its clock are paused."""
    peak, finished = 0, threading.Event()

    def watch(pid: int) -> None:
        nonlocal peak
        with suppress(psutil.Error):
            while not finished.is_set():
                tree = [pid, *(it.pid for it in psutil.Process(pid).children(recursive=True))]
                for _ in range(10):  # Finding the processes takes longer than looking at them.
                    peak = max(peak, sum(map(_anonymous_bytes, tree)))
                    finished.wait(0.02)

    os.sync()  # So that no run pays for writing out the one before.
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(
            [str(part) for part in command],
            stdout=output,
            stderr=subprocess.STDOUT,
            env=os.environ | (env or {}),
        )
        threading.Thread(target=watch, args=(process.pid,), daemon=True).start()
        paused = _wait_with_pauses(process, each_minute) if each_minute else 0
        process.wait()
        seconds = time.perf_counter() - start - paused
        finished.set()
        output.seek(0)
        text = output.read()
    if process.returncode:
        sys.exit(f"{command} failed:\n{text[-3000:]}")
    return Run(seconds, peak / 1e6, text)


def _wait_with_pauses(process: subprocess.Popen, meanwhile: Callable[[], None]) -> float:
    paused = 0.0
    while True:
        with suppress(subprocess.TimeoutExpired):
            process.wait(60)
            return paused
        process.send_signal(signal.SIGSTOP)
        start = time.perf_counter()
        meanwhile()
        paused += time.perf_counter() - start
        process.send_signal(signal.SIGCONT)


def _anonymous_bytes(pid: int) -> int:
    with suppress(OSError, IndexError):
        status = Path(f"/proc/{pid}/status").read_text()
        return int(status.split("RssAnon:")[1].split()[0]) * 1024
    return 0


def median_of(repeats: int, measure: Callable[[], Run]) -> Run:
    """The median time and the highest memory, after one run that fills the kernel cache."""
    return summary([measure() for _ in range(repeats + 1)][1:])


def summary(runs: Sequence[Run]) -> Run:
    seconds = statistics.median(each.seconds for each in runs)
    return Run(seconds, max(each.megabytes for each in runs), runs[-1].output)


def machine() -> str:
    cpu = Path("/proc/cpuinfo").read_text().partition("model name")[2].split("\n")[0].strip("\t :")
    cores = len(os.sched_getaffinity(0))
    return f"{cores} cores of {cpu or platform.machine()}, Python {platform.python_version()}"


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print(f"\n{title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
