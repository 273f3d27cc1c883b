"""Turn SIGTERM and Ctrl-C into a checkpoint, followed by a non-zero exit."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, override

from bert_data.errors import BertDataError
from bert_data.training.checkpoints import format_checkpoint_name
from bert_data.training.libraries import torch, transformers

_SIGNAL_EXIT_CODE_BASE = 128


class StopOnSignal(transformers.TrainerCallback):  # type: ignore[misc]
    """Stops all ranks after the same step, once any rank has received a signal."""

    def __init__(self, accelerator: Any) -> None:
        self._accelerator = accelerator
        self._signal_number = 0
        self._is_catching = torch.tensor(False, device="cpu").share_memory_()  # Workers read it.

    def protect_workers(self, loader: Any) -> None:
        """Keep a loader's workers alive through a signal to the whole job, to finish the step."""
        loader.worker_init_fn = partial(_init_worker, loader.worker_init_fn, self._is_catching)

    @contextmanager
    def catch_signals(self) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():  # It gets no signals.
            yield
            return
        numbers = (signal.SIGINT, signal.SIGTERM)
        previous_handlers = [signal.signal(number, self._record_signal) for number in numbers]
        self._is_catching.fill_(True)
        try:
            yield
        finally:
            self._is_catching.fill_(False)
            for number, handler in zip(numbers, previous_handlers, strict=True):
                signal.signal(number, handler)

    @override
    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self._poll_ranks():
            control.should_evaluate, control.should_save = False, True

    @override
    def on_evaluate(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self._poll_ranks():
            control.should_save = True

    @override
    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if number := self._poll_ranks():
            checkpoint = os.path.join(args.output_dir, format_checkpoint_name(state.global_step))
            error = BertDataError(
                f"stopped by {signal.Signals(number).name} after step {state.global_step:,} of "
                f"{state.max_steps:,}, and saved {checkpoint}",
                "run the same command again to resume",
            )
            error.exit_code = _SIGNAL_EXIT_CODE_BASE + number
            raise error

    def _record_signal(self, number: int, frame: object) -> None:
        # SIGTERM may come twice, from the scheduler and from torchrun. A second Ctrl-C is meant.
        if number == signal.SIGINT:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            # Not through `logging`: the signal may have interrupted a write to the same stream.
            os.write(2, b"\nSaving a checkpoint after this step. Ctrl-C again stops at once.\n")
        self._signal_number = number

    def _poll_ranks(self) -> int:
        """Return the number of a signal that any rank has received, or 0."""
        if self._accelerator.num_processes == 1:
            return self._signal_number
        number = torch.tensor([self._signal_number], device=self._accelerator.device)
        return int(self._accelerator.gather(number).max())


def _init_worker(init_worker: Callable[[int], None], is_catching: Any, worker_id: int) -> None:
    def handle_sigterm(number: int, frame: object) -> None:
        if not is_catching:  # The main process ends its workers this way when it exits.
            os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, handle_sigterm)
    init_worker(worker_id)
