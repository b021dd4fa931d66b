"""Training on a cluster: replicas train on their own blocks, and are averaged each round."""

from copy import deepcopy
from dataclasses import replace
from functools import partial
from math import ceil
from typing import Any

import numpy as np

from skbm import _ops as ops
from skbm._data.dask import Block, ClusterRows, block_rows
from skbm._estimators.job import Job
from skbm._estimators.plan import Plan
from skbm._learn.loop import Settings, Trainer
from skbm._ops import Array, Noise

#: Updates of each replica between averages. Few at first, while units still change roles.
_LEAST_STEPS, _MOST_STEPS, _GROWTH = 4, 50, 0.05


class AveragingTrainer(Trainer):
    """Takes `ClusterRows` in the place of a source of rows.

    Replicas' chains and optimiser states are kept here, so a lost worker loses nothing that
    Dask cannot compute again.
    """

    def __init__(self, estimator: Any, job: Job, plan: Plan, n_replicas: int, *rest: Any) -> None:
        super().__init__(*rest)
        self._estimator = type(estimator)(**estimator.get_params())
        self._estimator._seed = estimator._seed
        self._estimator.n_features_in_ = len(job.encoding.columns)
        self._job, self._plan = job, plan
        # Only the first resumes the chains, which the others would merely duplicate.
        self._memories: Any = [job.memory, *({} for _ in range(n_replicas - 1))]
        self._n_steps = self._n_turns = 0

    def round_length(self, n_updates: int) -> int:
        n_replicas = len(self._memories)
        return n_replicas * int(np.clip(n_updates // (12 * n_replicas), 1, _MOST_STEPS))

    def run_round(self, take: Any, n_updates: int, rate_share: float) -> None:
        left = ceil(n_updates / len(self._memories))
        while left:
            n_steps = min(left, max(_LEAST_STEPS, int(_GROWTH * self._n_steps)))
            self._average_replicas(take, n_steps, rate_share)
            left -= n_steps
        self.check_finite()

    def _average_replicas(self, rows: ClusterRows, n_steps: int, rate_share: float) -> None:
        job, futures = self._job, []
        for memory in self._memories:
            rng = Noise(job.rng.generator.integers(2**63))
            memory = memory | {"steps_so_far": self._n_steps}
            light = replace(job, rows=None, memory=memory, rng=rng, user_data={})  # type: ignore[arg-type]
            arguments = (self._estimator, light, self._plan, self.settings, rows.skipped)
            task = partial(_train_replica, *arguments, n_steps, rate_share)
            block = rows.futures[self._n_turns % len(rows.futures)]
            futures.append(rows.client.submit(task, block, pure=False))
            self._n_turns += 1
        snapshots, self._memories, weights = zip(*rows.client.gather(futures), strict=True)
        shares = (np.array(weights) / sum(weights)).tolist()
        self.restore(
            [sum(map(np.multiply, arrays, shares)) for arrays in zip(*snapshots, strict=True)]
        )
        job.memory.update(self._memories[0])
        self._n_steps += n_steps


def _train_replica(
    estimator: Any,
    job: Job,
    plan: Plan,
    settings: Settings,
    skipped: float,
    n_steps: int,
    rate_share: float,
    block: Block,
) -> tuple[list[Array], dict[Any, Any], float]:
    """Return the trained parameters, what the replica must remember, and its block's weight."""
    # Arrays that came over the wire are read-only, and a worker in this process shares ours.
    job = replace(deepcopy(job), rows=block_rows(block, skipped))
    job.encoding.draw_from(job.rng)
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        trainer = estimator._trainer(job, plan, settings)
        rows = job.stream(job.rows)
        for steps in ops.blocks(n_steps, 1, trainer.round_length(10**6)):
            trainer.run_round(rows, steps.stop - steps.start, rate_share)
    return trainer.snapshot(), job.memory, float(job.rows.weights.sum())
