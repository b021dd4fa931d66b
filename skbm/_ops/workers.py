"""Run independent tasks through joblib, and show how far long work has come."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from threading import Lock
from typing import TYPE_CHECKING, Self, TypeVar

from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

from skbm import _ops as ops

if TYPE_CHECKING:
    from tqdm import tqdm

Result = TypeVar("Result")

#: Work that ends sooner than this many seconds shows no bar, unless it asks for one.
_QUIET_SECONDS = 1.0
_SHARING_BLAS = Lock()


class Bar:
    """A tqdm bar, or nothing. A copy that is sent to another process is silent."""

    def __init__(self, bar: "tqdm | None" = None) -> None:
        self._bar = bar

    def __reduce__(self) -> tuple[type["Bar"], tuple[()]]:
        return Bar, ()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self, amount: int = 1, note: str | None = None) -> None:
        if self._bar is not None:
            if note:
                self._bar.set_postfix_str(note, refresh=False)
            self._bar.update(amount)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def _blas_shared_among(n_tasks: int) -> Iterator[int]:
    """Give each task a share of BLAS's threads, and yield how many there were to share.

    The count belongs to the process, so only one run at a time may lower it. A nested or
    overlapping run would take the lowered count for the one to restore.
    """
    n_threads = min((library.num_threads for library in _blas().lib_controllers), default=1)
    if n_threads == 1 or not _SHARING_BLAS.acquire(blocking=False):
        yield 1
        return
    try:
        with _blas().limit(limits=max(1, n_threads // n_tasks)):
            yield n_threads
    finally:
        _SHARING_BLAS.release()


@dataclass(frozen=True)
class Workers:
    """How a call may spread its work, and whether it shows progress."""

    n_jobs: int | None = 1
    verbose: int = 0

    def run(self, tasks: Iterable[Callable[[], Result]], in_process: bool = False) -> list[Result]:
        """Return the tasks' results in order. `in_process` keeps them off other back ends.

        The tasks share out BLAS's threads, so nested runs never oversubscribe. Each one's
        share does not depend on `n_jobs`, and so neither does its rounding.
        """
        tasks = list(tasks)
        if len(tasks) <= 1 or ops.current_device() is not None:
            return [task() for task in tasks]
        with _blas_shared_among(len(tasks)) as n_threads:
            # Unlike effective_n_jobs, this tells a configured 1 from no configuration.
            _, configured = get_active_backend()
            n_jobs = self.n_jobs or configured or max(effective_n_jobs(None), n_threads)
            require = "sharedmem" if in_process else None
            parallel = Parallel(n_jobs, prefer="threads", require=require)
            return parallel(delayed(task)() for task in tasks)

    def bar(self, description: str, total: int, unit: str, at_once: bool = False) -> Bar:
        if not self.verbose:
            return Bar()
        try:
            from tqdm.auto import tqdm
        except ImportError:
            message = "verbose needs tqdm for its progress bars: install skbm's 'progress' extra."
            warnings.warn(message, stacklevel=2)
            return Bar()
        delay = 0 if at_once else _QUIET_SECONDS
        return Bar(tqdm(desc=description, total=total, unit=unit, delay=delay))
