"""Training on a cluster: replicas train on their own blocks, and are averaged each round."""

from copy import deepcopy
from dataclasses import replace
from functools import partial
from math import ceil

import numpy as np

from skbm import _ops as ops
from skbm._data.dask import Block, ClusterRows, block_rows
from skbm._learn.config import TrainConfig
from skbm._learn.data import TrainingData
from skbm._learn.objectives import Objective
from skbm._learn.state import Progress, TrainState
from skbm._learn.trainer import Trainer
from skbm._ops import Array, Noise

#: Updates of each replica between averages. Few at first, while units still change roles.
_LEAST_STEPS, _MOST_STEPS, _GROWTH = 4, 50, 0.05


class AveragingTrainer(Trainer):
    """Replicas' chains and optimiser states are kept here, so a lost worker loses nothing that
    Dask cannot compute again."""

    def __init__(self, objective: Objective) -> None:
        super().__init__(objective)
        # Only the first resumes the chains, which the others would merely duplicate.
        others = (
            Progress(0, objective.state.progress.n_column_units)
            for _ in range(objective.data.rows.n_replicas - 1)
        )
        self._replicas = [objective.state.progress, *others]
        self._n_steps = self._n_turns = 0

    def use(self, data: TrainingData) -> None:
        assert isinstance(data.rows, ClusterRows)
        self._rows = data.rows

    def round_length(self, n_updates: int) -> int:
        n_replicas = len(self._replicas)
        return n_replicas * int(np.clip(n_updates // (12 * n_replicas), 1, _MOST_STEPS))

    def run_round(self, n_updates: int, share: float) -> None:
        left = ceil(n_updates / len(self._replicas))
        while left:
            n_steps = min(left, max(_LEAST_STEPS, int(_GROWTH * self._n_steps)))
            self._average_replicas(n_steps, share)
            left -= n_steps
        self.check_finite()

    def _average_replicas(self, n_steps: int, share: float) -> None:
        objective, rows, futures = self.objective, self._rows, []
        for progress in self._replicas:
            rng = Noise(objective.rng.generator.integers(2**63))
            state = replace(objective.state, progress=progress, rng=rng, history=[])
            no_rows = objective.data.on(None, rng)  # type: ignore[arg-type]
            arguments = type(objective), state, no_rows, objective.config, rows.skipped
            task = partial(_train_replica, *arguments, n_steps, share)
            block = rows.futures[self._n_turns % len(rows.futures)]
            futures.append(rows.client.submit(task, block, pure=False))
            self._n_turns += 1
        snapshots, replicas, weights = zip(*rows.client.gather(futures), strict=True)
        shares = (np.array(weights) / sum(weights)).tolist()
        self.restore(
            [sum(map(np.multiply, arrays, shares)) for arrays in zip(*snapshots, strict=True)]
        )
        self._replicas, self._n_steps = list(replicas), self._n_steps + n_steps
        # In place, as the parts of a stack share this object.
        vars(objective.state.progress).update(vars(replicas[0]))


def _train_replica(
    objective_type: type[Objective],
    state: TrainState,
    data: TrainingData,
    config: TrainConfig,
    skipped: float,
    n_steps: int,
    share: float,
    block: Block,
) -> tuple[list[Array], Progress, float]:
    """Return the trained parameters, what the replica must remember, and its block's weight."""
    # Arrays that came over the wire are read-only, and a worker in this process shares ours.
    state, data = deepcopy((state, data))
    data = data.on(block_rows(block, skipped), state.rng)
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        trainer = Trainer(objective_type(state, data, config))
        trainer.use(data)
        for steps in ops.blocks(n_steps, 1, trainer.round_length(10**6)):
            trainer.run_round(steps.stop - steps.start, share)
    return trainer.snapshot(), state.progress, float(data.rows.weights.sum())
