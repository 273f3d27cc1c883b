"""Running a stage's tasks on a Dask cluster whose workers share our filesystem."""

import pickle
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any

from bert_data.engine.helpers import Reply, reply_to
from bert_data.engine.tasks import Stage, Task, describe_code
from bert_data.errors import BertDataError, RunFailure, import_extra

# For a task that raises. Dask also runs again, by itself, the tasks of a worker that dies.
_RETRIES = 2
_CONNECT_SECONDS = 10


class Cluster:
    """A connection to a Dask cluster."""

    def __init__(self, client: Any, address: str) -> None:
        self._client = client
        self._address = address

    @property
    def has_workers(self) -> bool:
        return bool(self._client.nthreads())

    def run[Item, Result](
        self, stage: Stage[Item, Result], tasks: Sequence[Task[Item]]
    ) -> Generator[tuple[str, Result]]:
        """Yield each task's key and result, as it finishes."""
        # As a task, the stage reaches each worker once, and can be made again if they all die.
        # As bytes, Dask does not look inside it, or inside the items.
        unpacking = (_unpack, pickle.dumps(stage), stage.libraries, describe_code(stage.libraries))
        with self._cluster_errors(stage.name):
            shared = self._client.submit(*unpacking, pure=False)
            yield from self._results(_perform, tasks, stage=shared)

    def map[Item, Result](
        self, name: str, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Call a function that leaves no file on each item, and return the results in order."""
        with self._cluster_errors(name):
            results = dict(self._results(_call, [*enumerate(items)], function=function))
        return [results[number] for number in range(len(items))]

    def _results[Key, Result](
        self, call: Callable[..., tuple[Key, Reply[Result]]], items: Sequence[object], **shared: Any
    ) -> Generator[tuple[Key, Result]]:
        sent = [pickle.dumps(item) for item in items]
        futures = self._client.map(call, sent, pure=False, retries=_RETRIES, **shared)
        try:
            for future in import_module("distributed").as_completed(
                futures, loop=self._client.loop
            ):
                key, reply = future.result()
                yield key, reply.unwrap()
        finally:
            if self._client.status == "running":
                self._client.cancel(futures)

    @contextmanager
    def _cluster_errors(self, work: str) -> Iterator[None]:
        killed = import_module("distributed").KilledWorker
        try:
            yield
        except (killed, CancelledError, OSError, ImportError, RuntimeError) as error:
            raise RunFailure(
                f"{self._address}: {work.lower()} failed on the cluster ({error!r})",
                "check its workers, then run the same command again",
            ) from error


@contextmanager
def connect(address: str, seconds: float = _CONNECT_SECONDS) -> Iterator[Cluster]:
    try:
        distributed = import_extra("distributed", "dask")
    except BertDataError as error:
        raise error.within("--scheduler") from error
    try:
        client = distributed.Client(address, timeout=seconds, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RunFailure(
            f"--scheduler {address}: no Dask scheduler answers there ({error})", "check the address"
        ) from error
    with client:
        yield Cluster(client, address)


def _unpack(stage: bytes, libraries: Sequence[str], wanted: str) -> Stage[Any, Any]:
    """Load a stage on a worker, and check that worker's versions and filesystem."""
    if (found := describe_code(libraries)) != wanted:
        raise RunFailure(f"a worker has {found}, not {wanted}", "give all the same environment")
    unpacked: Stage[Any, Any] = pickle.loads(stage)
    if not unpacked.scratch.is_dir():
        raise RunFailure(
            f"{unpacked.scratch}: a worker cannot see this folder",
            "put the output, or --work-dir, on a filesystem that all share",
        )
    return unpacked


def _perform(sent: bytes, stage: Stage[Any, Any]) -> tuple[str, Reply[Any]]:
    """Do a task on a worker. Bad input is returned, not raised, as trying again would not help."""
    task = pickle.loads(sent)
    return task.key, reply_to(partial(stage.perform, task))


def _call[Result](sent: bytes, function: Callable[[Any], Result]) -> tuple[int, Reply[Result]]:
    number, item = pickle.loads(sent)
    return number, reply_to(partial(function, item))
