"""Follow a run: its history, its progress bar, and whoever listens for epochs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import ceil, nan
from time import perf_counter

from skbm._learn.config import TrainConfig
from skbm._learn.state import Record
from skbm._ops.workers import Workers

#: Called with the updates made so far, the share of the peak rate, and a held-out score or None.
Report = Callable[[int, float, float | None], None]


class StopTraining(Exception):
    """A listener has asked for training to end here."""


@dataclass
class Monitor:
    name: str = ""
    workers: Workers = field(default_factory=Workers)
    #: Called with the epochs that have ended and those planned, first with none ended.
    listener: Callable[[int, int], None] = lambda *_: None
    #: The configuration of the latest run.
    config: TrainConfig | None = None

    def stage(self, name: str) -> "Monitor":
        """Return a monitor for a run that comes before the main one."""
        return Monitor(name, self.workers)

    @contextmanager
    def run(self, config: TrainConfig, history: list[Record]) -> Iterator[Report]:
        self.config = config
        n_before, start, n_shown = len(history), perf_counter(), 0

        def report(n_updates: int, share: float, score: float | None) -> None:
            nonlocal n_shown
            epoch = n_before + ceil(n_updates / config.updates_per_epoch)
            latest = {"learning_rate": share * config.steps.rate, "seconds": perf_counter() - start}
            history.extend(
                {"epoch": number, "validation_score": nan, **latest}
                for number in range(len(history) + 1, epoch + 1)
            )
            # A new record, since the old one may belong to the model that is being replaced.
            history[-1] = history[-1] | (latest if score is None else {"validation_score": score})
            note = None if score is None else f"held-out log-likelihood {score:.2f}"
            bar.advance(n_updates - n_shown, note)
            n_shown = n_updates
            self.listener(n_updates // config.updates_per_epoch, config.n_epochs)

        with self.workers.bar(self.name, config.n_updates, "update", at_once=True) as bar:
            self.listener(0, config.n_epochs)
            yield report
