"""Running a script as the ranks of one job, with the environment that `torchrun` gives them."""

import os
import subprocess
import sys
from pathlib import Path


def run_on_ranks(script, ranks, folder, *arguments, code=0):
    """Run `script folder arguments...` in that many processes, and check how they exit."""
    # As under pytest, the script can import the tests' helpers.
    paths = [str(Path(__file__).parents[1]), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    own = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
    loopback = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, script, folder, *arguments]
    processes = []
    for rank in range(ranks):
        place = {"WORLD_SIZE": str(ranks), "RANK": str(rank)}
        place |= {"LOCAL_RANK": str(rank), "LOCAL_WORLD_SIZE": str(ranks)} if ranks > 1 else {}
        with (folder / f"log-{rank}").open("w") as log:
            env = own | loopback | place
            processes.append(subprocess.Popen(command, env=env, stdout=log, stderr=log))
    try:
        codes = [process.wait(600) for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert codes == [code] * ranks, (folder / "log-0").read_text()


def join_ranks(folder):
    """In such a script, meet the other ranks. Returns their number, and this one's."""
    import torch

    ranks, rank = int(os.environ["WORLD_SIZE"]), int(os.environ["RANK"])
    if ranks > 1:  # By a file, since the usual rendezvous listens on every interface.
        meeting = f"file://{folder}/rendezvous"
        torch.distributed.init_process_group("gloo", meeting, world_size=ranks, rank=rank)
    return ranks, rank
