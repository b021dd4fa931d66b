"""Every "auto", and everything that scales a step."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from math import ceil, sqrt
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from skbm._data.dask import ClusterRows
from skbm._data.encoding import Encoding
from skbm._inference.exact import Enumeration
from skbm._inference.partition import sweep_cost
from skbm._learn.data import TrainingData
from skbm._learn.state import TrainState
from skbm._ops import Array
from skbm.units import Units, layer_of

Auto = Literal["auto"]
Value = TypeVar("Value")
#: What is being trained: an undirected network, one with a label, a sigmoid belief network,
#: or a deep belief network by up-down.
Family = Literal["machine", "labelled", "belief", "up-down"]


@dataclass(frozen=True)
class Options:
    """An estimator's parameters as the user set them, with defaults for those that it lacks."""

    algorithm: str = "pcd"
    autoregressive: bool = False
    batch_size: int | Auto = "auto"
    coupling_mask: Array | None = None
    early_stopping: bool = True
    fine_tune: bool = True
    fine_tune_learning_rate: float = 0.0
    generative_weight: float = 1.0
    hidden_units: str | type[Units] = "bernoulli"
    inference: str = "mean-field"
    input_dropout: float | Auto = "auto"
    l1_penalty: float = 0.0
    lateral: str = "both"
    learning_rate: float | Auto = "auto"
    n_chains: int | Auto = "auto"
    n_components: tuple[int, ...] = ()
    n_fine_tune_iter: int | Auto = "auto"
    n_gibbs_steps: int | Auto = "auto"
    n_importance_samples: int = 1
    n_iter: int | Auto = "auto"
    n_mean_field_iter: int = 20
    n_temperatures: int = 8
    objective: str = "generative"
    optimizer: str = "auto"
    pretrain: bool = False
    sparsity_target: float | Auto | None = None
    validation_fraction: float = 0.1
    weight_decay: float | Auto = "auto"
    #: What kind of call this is: one chunk of a stream; the model's first; the second try.
    partial: bool = False
    fresh: bool = True
    retry: bool = False

    @classmethod
    def of(cls, parameters: Mapping[str, object], **call: bool) -> "Options":
        # Plain numbers, as a small NumPy integer would overflow and a float64 would spread.
        known = {field.name for field in fields(cls)}
        given: dict[str, Any] = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in parameters.items()
            if name in known
        }
        sizes = np.atleast_1d(given.get("n_components", ()))
        given["n_components"] = tuple(int(size) for size in sizes if size)
        given.update(call)
        return cls(**given)

    @property
    def term_weights(self) -> tuple[float, float]:
        """The weights of log p(class | row) and of log p(row, class)."""
        hybrid = (1.0, self.generative_weight)
        return {"generative": (0.0, 1.0), "discriminative": (1.0, 0.0)}.get(self.objective, hybrid)


class Steps(NamedTuple):
    """How far an update moves the parameters."""

    #: `learning_rate`, which is relative: `USUAL_RATE` gives the step that suits the data.
    rate: float
    #: The peak step for a batch's mean gradient.
    size: float = 0.0
    momentum: float = 0.0
    #: The share of `size` that whitened steps may use at most.
    ceiling: float = 1.0
    #: Whitened steps are clipped once the deviation of their noise exceeds this.
    noise_limit: float = 18.0
    #: Whitening keeps at least this times the root of the share of a step that it would keep.
    #: Full damping all but freezes the directions that tell clusters apart. On wide data their
    #: variance is so large that any less grows modes far from the data.
    least_kept: float = 0.5
    #: Shares of the step for biases under whitening, for lateral couplings, which freeze chains
    #: readily, and for hidden layers that enter the gradient by noisy draws.
    bias_share: float = 0.5
    lateral_share: float = 0.5
    drawn_share: float = 0.25
    #: A step is clipped if it would raise the log-odds of the batch's mean state against
    #: that of the chains by more than this. Unbounded units, a lateral avalanche, or whitened
    #: steps on wide, sparse data would otherwise make them swing ever wider.
    trust: float = np.inf
    #: A stream's constant share of the step; None in a whole run, where it falls to zero.
    stream_share: float | None = None


@dataclass(frozen=True)
class TrainConfig:
    """One run, with nothing left to decide."""

    algorithm: str
    optimizer: str
    steps: Steps
    batch_size: int
    n_epochs: int
    updates_per_epoch: int
    weight_decay: float
    l1_penalty: float = 0.0
    n_held_out: int = 0
    n_chains: int = 0
    n_gibbs_steps: int = 1
    n_temperatures: int = 0
    inference: str = "gibbs"
    n_mean_field_iter: int = 0
    n_importance_samples: int = 1
    #: The mean activity that hidden units are pulled toward, and how hard.
    sparsity: tuple[float, float] | None = None
    #: The weights of log p(class | row) and of log p(row, class).
    term_weights: tuple[float, float] = (0.0, 1.0)
    #: How many times too often labelled rows are dealt.
    oversampling: float = 1.0
    input_dropout: float = 0.0
    #: Which pairs of columns may be coupled.
    coupling_mask: Array | None = None
    #: Whether a likelihood below that of independent units means that the run has failed.
    checks_likelihood: bool = False
    #: The run ends once two checks in a row gain less than this many nats on held-out rows.
    tolerance: float = -np.inf
    #: The share of persistent chains that now and then restart from rows of the data.
    restart_share: float = 0.0
    #: Sweeps of one chain that weighing the modes may take after the run.
    balancing_effort: float = 0.0
    #: Sweeps of one chain that the first estimate of log Z is worth.
    scoring_effort: float = np.inf
    #: Whether `transform` gives the hidden means an origin and a scale.
    scales_features: bool = False

    @property
    def n_updates(self) -> int:
        return self.n_epochs * self.updates_per_epoch

    @property
    def partial(self) -> bool:
        return self.steps.stream_share is not None


USUAL_RATE = 0.05
LBFGS_ITER = 2000
#: The pseudo-likelihood takes missing cells at their means, which is fair only if they are few.
_LEAST_PRESENCE = 0.95
#: With more units, refining a pseudo-likelihood fit by chains would take hours.
MOST_REFINED = 4000
_BATCH_SIZE, _GIBBS_STEPS = 100, 5
_LEAST_ROWS_TO_WHITEN = 32
_LEAST_HELD_OUT, _MOST_HELD_OUT = 10, 1000
#: Multiplications that an automatic run may spend: about half a minute on one core.
_BUDGET = 2e12
_UPDATES_PER_ROW = 3
_LEAST_EPOCHS, _LEAST_REAL_ROWS = 5, 90
#: Labelled rows fill at least this share of a batch, however few they are.
_LEAST_LABELLED = 0.2
#: The full step would undo what a pretrained network holds.
_PRETRAINED_SHARE = 0.25
#: The peak step of each optimiser, for batches of 100.
_USUAL_STEPS: dict[Family, dict[str, float]] = {
    "machine": {"whitened": 2.0, "sgd": 1.0, "adam": 0.005},
    "labelled": {"whitened": 8.0, "sgd": 4.0, "adam": 0.01},
    "belief": {"whitened": 5.0, "sgd": 2.0, "adam": 0.04},
    "up-down": {"whitened": 1.5, "sgd": 0.3, "adam": 0.002},
}


def _chosen(value: Value | Auto, default: Value) -> Value:
    return default if value == "auto" else value


def hidden_type(
    options: Options, encoding: Encoding, fitted: str | type[Units] | None, given: bool = False
) -> str | type[Units]:
    """Return the type of the hidden units, which must stay as `fitted` if training resumes.

    Parameters that are `given` are for Bernoulli units unless the user says otherwise.
    """
    units = encoding.units
    is_bounded = not units.continuous.any()
    rectifies = (
        is_bounded
        and not (encoding.is_binary or encoding.is_words)
        and not given
        and options.lateral != "hidden"
        and len(options.n_components) == 1
    )
    kind = _chosen(options.hidden_units, fitted or ("rectified" if rectifies else "bernoulli"))
    if layer_of(kind, 1).continuous.any() and not (is_bounded and len(options.n_components) <= 1):
        raise ValueError(
            "Unbounded hidden units, such as rectified ones, cannot be coupled to Gaussian columns "
            "or to each other: Z could be infinite. Use hidden_units='bernoulli'."
        )
    if fitted and kind != fitted:
        raise ValueError("hidden_units has changed, so training cannot go on. Call fit anew.")
    return kind


def summary(config: TrainConfig | None) -> dict[str, object]:
    """Return what users see as `config_`."""
    if config is None:
        return {}
    names = ("algorithm", "optimizer", "batch_size", "n_chains", "n_gibbs_steps", "weight_decay")
    return {name: getattr(config, name) for name in names} | {
        "learning_rate": config.steps.rate,
        "n_iter": config.n_epochs,
        "sparsity_target": config.sparsity and config.sparsity[0],
        "input_dropout": config.input_dropout,
        "n_held_out": config.n_held_out,
    }


def resolve(
    options: Options,
    family: Family,
    state: TrainState,
    data: TrainingData,
    pretrained: bool = False,
) -> TrainConfig:
    """Plan a run of gradient steps. A `pretrained` network is already a good one."""
    rows, partial = data.rows, options.partial
    nominal = _chosen(options.batch_size, _BATCH_SIZE)
    batch_size = min(nominal, max(rows.epoch_size, _LEAST_ROWS_TO_WHITEN))
    algorithm = _chosen(options.algorithm, "pcd")
    n_chains = _chosen(options.n_chains, nominal if partial else batch_size)
    is_short = _serves_features(data)
    n_gibbs_steps = _chosen(options.n_gibbs_steps, 1 if is_short else _GIBBS_STEPS)
    optimizer = _optimizer(options, family, state, data, nominal, n_gibbs_steps)
    decay = _weight_decay(options, family, state, data)
    n_held_out = min(int(options.validation_fraction * rows.scorable.sum()), _MOST_HELD_OUT)
    stops_early = options.early_stopping and n_held_out >= _LEAST_HELD_OUT and not partial
    total_variance = float((data.variance(state.means[0]) / data.units.span**2).sum())
    may_converge = options.n_iter == "auto" and family != "labelled"
    config = TrainConfig(
        algorithm=algorithm,
        optimizer=_chosen(options.optimizer, optimizer),
        steps=Steps(0.0),
        batch_size=batch_size,
        n_epochs=1,
        updates_per_epoch=ceil(rows.epoch_size / batch_size),
        weight_decay=float(_chosen(options.weight_decay, decay)),
        l1_penalty=options.l1_penalty,
        n_held_out=n_held_out if stops_early else 0,
        n_chains=batch_size if algorithm == "cd" else n_chains,
        n_gibbs_steps=n_gibbs_steps,
        n_temperatures=options.n_temperatures,
        inference=options.inference,
        n_mean_field_iter=options.n_mean_field_iter,
        n_importance_samples=1 if algorithm == "wake-sleep" else options.n_importance_samples,
        sparsity=_sparsity(options, data) if family in ("machine", "labelled") else None,
        term_weights=options.term_weights,
        oversampling=_oversampling(data),
        coupling_mask=options.coupling_mask,
        tolerance=0.004 * total_variance if may_converge else -np.inf,
        # With one sweep an update, chains that fall into a far mode would otherwise stay there.
        restart_share=0.2 * (is_short and algorithm == "pcd" and n_gibbs_steps == 1),
        scales_features=scales_features(family, state, data),
    )
    if not partial:
        cost = _update_cost(config, family, state, data) / rows.n_replicas
        config = replace(config, n_epochs=_chosen(options.n_iter, _n_epochs(config, data, cost)))
    steps = _steps(config, options, family, state, data, pretrained)
    # A chunk says little about the weights of modes, and a move that suits p(row) would upset
    # what a discriminative term has learned.
    balances = not partial and options.objective == "generative"
    has_bold_steps = config.optimizer == "whitened" or _is_unbounded(state)
    is_risky = (balances and algorithm != "cd" and has_bold_steps) or steps.rate > 1.5 * USUAL_RATE
    n_sweeps = config.n_updates * n_gibbs_steps * config.n_chains
    return replace(
        config,
        steps=steps,
        checks_likelihood=is_risky and options.term_weights[1] > 0,
        balancing_effort=balances * n_sweeps * (0.7 if is_short else 1.0),
        scoring_effort=0.4 * n_sweeps if is_short else np.inf,
    )


def _steps(
    config: TrainConfig,
    options: Options,
    family: Family,
    state: TrainState,
    data: TrainingData,
    pretrained: bool,
) -> Steps:
    rate = float(_chosen(options.learning_rate, USUAL_RATE * (0.2 if options.retry else 1)))
    is_bold = _is_unbounded(state) or (config.optimizer == "whitened" and family == "machine")
    trust = 3 if len(state.means) == 1 else 10 if is_bold else np.inf
    # Longer runs take smaller steps, so that their noise adds up to no more.
    is_capped = not options.partial and family != "belief"
    return Steps(
        rate=rate,
        size=rate / USUAL_RATE * _usual_step(config, options, family, state, data, pretrained),
        momentum=0.9 if family == "belief" else 0.0,
        ceiling=min(1, sqrt(3000 / config.n_updates)) if is_capped else 1.0,
        least_kept=0.5 if data.units.width < 200 else 0.0,
        drawn_share=1.0 if family == "labelled" else 0.25,
        trust=trust * max(1, rate / 2 / USUAL_RATE),
        # A stream never cools down, and at the full step its samples would swing.
        stream_share=0.5 / sqrt(1 + state.progress.n_updates / 1000) if options.partial else None,
    )


def _serves_features(data: TrainingData) -> bool:
    """Whether the run is a short one, which gives good features rather than the best likelihood.

    On binary and on Gaussian columns, a long run with several Gibbs steps pays in both.
    """
    return not data.encoding.is_binary and not data.encoding.has_gaussian


def _is_unbounded(state: TrainState) -> bool:
    return any(units.continuous.any() for units in state.networks[0].units[1:])


def narrowness(state: TrainState) -> float:
    """Return how far an unbounded layer falls short of four units for each visible variable."""
    visible, *hidden = state.networks[0].units
    return max(0, 1 - hidden[0].width / (4 * len(visible.starts))) if _is_unbounded(state) else 0


def scales_features(family: Family, state: TrainState, data: TrainingData) -> bool:
    # Most of a belief network's causes are rare, so that their probabilities hardly vary.
    is_shallow_belief = family == "belief" and len(state.means) == 2 and _serves_features(data)
    return is_shallow_belief or _is_unbounded(state)


def _is_mostly_continuous(data: TrainingData) -> bool:
    return bool(data.units.continuous.mean() > 0.5)


def _optimizer(
    options: Options,
    family: Family,
    state: TrainState,
    data: TrainingData,
    batch_size: int,
    n_gibbs_steps: int,
) -> str:
    if options.objective != "generative" or family == "belief":
        # The gradient of a label, or of a rare cause, fades as it is learned; Adam's steps do not.
        return "adam"
    if _is_unbounded(state):
        # Whitening would spend these units on directions of small variance, which hurts features.
        return "sgd"
    # Whitened steps are large, and need chains that keep up with them.
    keeps_up = n_gibbs_steps > 1 or _serves_features(data)
    return "whitened" if keeps_up and batch_size >= _LEAST_ROWS_TO_WHITEN else "sgd"


def _usual_step(
    config: TrainConfig,
    options: Options,
    family: Family,
    state: TrainState,
    data: TrainingData,
    pretrained: bool,
) -> float:
    """Scale the optimiser's usual step to the batch, and for plain steps to the data."""
    is_generative = options.objective == "generative"
    step = _USUAL_STEPS["machine" if family == "labelled" and is_generative else family][
        config.optimizer
    ]
    # Averaging replicas lowers the noise as a larger batch does.
    n_rows = min(config.batch_size, config.n_chains) * data.rows.n_replicas
    step *= sqrt(np.clip(n_rows, 25, 400) / _BATCH_SIZE)
    if config.optimizer == "sgd":
        # Curvature grows with the leading variance, and with the units that feel it.
        widths = [units.width for units in state.networks[0].units]
        variance = _largest_variance(data.deviations(state.means[0]) / data.spans)
        step /= max(1, (variance * max(widths[1:] or widths) / 8) ** 0.25, variance / 1.2)
    if _is_unbounded(state):
        # Missing cells thin the gradient of a coupling, which needs both its ends.
        step *= 1.5 / max(data.presence**2, 0.3)
    if family == "belief" and _serves_features(data):
        # Larger steps raise the likelihood a little, but cost features more.
        step *= 0.4
    if pretrained:
        step *= _PRETRAINED_SHARE
    return float(step)


def _largest_variance(centred: Array) -> float:
    """Return the variance along the first principal axis, by power iteration."""
    direction = centred[abs(centred).sum(axis=1).argmax()]
    for _ in range(5):
        direction = direction / (np.linalg.norm(direction) + 1e-20)
        direction = (centred @ direction) @ centred / len(centred)
    return float(np.linalg.norm(direction))


def _n_epochs(config: TrainConfig, data: TrainingData, update_cost: float) -> int:
    """Return a run length that grows with the data until it meets the budget."""
    rows = data.rows
    # A few discrete rows can be a whole distribution, but a few real-valued ones only overfit.
    is_safe = not data.encoding.is_numeric or len(rows.index) >= _LEAST_REAL_ROWS
    wanted: float = max(_UPDATES_PER_ROW * rows.epoch_size, 1500 if is_safe else 50)
    if is_safe and _serves_features(data):
        wanted = max(1000, 10 * rows.epoch_size / _BATCH_SIZE)
    wanted *= max(1, min(_BATCH_SIZE, rows.epoch_size) / config.batch_size)
    least = min(_LEAST_EPOCHS, ceil(_LEAST_EPOCHS * len(rows.index) / rows.epoch_size))
    return max(least, ceil(min(wanted, _BUDGET / update_cost) / config.updates_per_epoch))


def _update_cost(
    config: TrainConfig, family: Family, state: TrainState, data: TrainingData
) -> float:
    """Estimate one update in multiplications."""
    network, batch_size = state.networks[0], config.batch_size
    n_weights = sum(coupling.size for coupling in network.couplings.values())
    passes, directed = config.n_importance_samples + 5, 0.0
    if family == "belief":
        sweeps = 200 * config.n_gibbs_steps if config.algorithm == "gibbs" else 0
        row_cost = (passes + sweeps) * n_weights + passes * 200 * network.width
        return batch_size * row_cost + 300 * n_weights
    if family == "up-down" and len(network.units) > 2:
        directed = batch_size * passes * (n_weights + 200 * network.width)
        network = network.section(len(network.units) - 2, len(network.units))
    n_rungs = config.n_temperatures if config.algorithm == "pt" else 1
    data_sweeps = 2 + 5 * bool(np.isnan(data.sample).any()) + 4 * (len(network.couplings) > 1)
    sweeps = config.n_chains * config.n_gibbs_steps * n_rungs + batch_size * data_sweeps
    return (sweeps + 20) * sweep_cost(network) + directed


def _prior_strength(options: Options, state: TrainState, data: TrainingData) -> float:
    """Return how far the rows fall short of pinning the couplings down."""
    n_rows, width = max(data.rows.epoch_size, 10**4 if options.partial else 300), data.units.width
    strength = min(width / 100, max(1, sqrt(width / 100)) + 10 * width / n_rows) / n_rows
    # Very sparse columns give so little gradient that the usual decay would erase all.
    return min(strength, 0.07 * float(np.mean(data.deviations(state.means[0]) ** 2)))


def _weight_decay(options: Options, family: Family, state: TrainState, data: TrainingData) -> float:
    decay = (0.5 if family == "belief" else 1.5) * _prior_strength(options, state, data)
    # Too few units to span the data should go to its directions of large variance.
    decay += 0.02 * narrowness(state) * data.presence**3
    has_lateral = any(low == high for low, high in state.networks[0].couplings)
    if family == "machine" and has_lateral and not options.partial:
        # Lateral couplings overfit at once when rows are about as few as columns.
        decay *= 1 + 4 * min(data.units.width / data.rows.epoch_size, 2)
    return decay * max(options.term_weights[1], 0.1)


def starting_activity(options: Options) -> float:
    """Return the share of a machine's hidden units that are on at first."""
    if options.sparsity_target != "auto":
        return options.sparsity_target or 0.5
    # Sparse units mix better, but a narrow layer needs them all.
    return min(max(40 / max(options.n_components, default=1), 0.1), 0.5)


def _sparsity(options: Options, data: TrainingData) -> tuple[float, float] | None:
    target = starting_activity(options)
    if options.sparsity_target != "auto":
        return None if options.sparsity_target is None else (target, 2.0)
    # A pull costs likelihood. On real values it buys better features.
    return (target, 0.1) if target < 0.5 and _is_mostly_continuous(data) else None


def _oversampling(data: TrainingData) -> float:
    rows = data.rows
    if rows.targets is None:
        return 1.0
    labelled = rows.weights[rows.targets[rows.index] >= 0].sum()
    unlabelled = rows.weights.sum() - labelled
    return max(1.0, float(unlabelled / labelled) * _LEAST_LABELLED / (1 - _LEAST_LABELLED))


def resolve_fine_tuning(options: Options, data: TrainingData) -> TrainConfig:
    """Plan the backpropagation that follows pretraining, on the labelled rows of `data`."""
    n_rows = data.rows.subset(data.rows.scorable).epoch_size
    batch_size = min(128, n_rows)
    per_epoch = ceil(n_rows / batch_size)
    n_epochs = _chosen(options.n_iter, 30)
    if options.n_iter == "auto" or options.early_stopping:
        n_epochs = max(n_epochs, ceil(1500 / per_epoch))
    # In a narrow table each column is needed, and no other stands in for it.
    dropout = 0.2 * min(1, max(0, len(data.units.starts) / 25 - 1))
    return TrainConfig(
        "backpropagation",
        "adam",
        Steps(options.fine_tune_learning_rate, options.fine_tune_learning_rate),
        batch_size,
        _chosen(options.n_fine_tune_iter, n_epochs),
        per_epoch,
        weight_decay=1e-3,
        input_dropout=_chosen(options.input_dropout, dropout),
    )


def resolve_fully_visible(
    options: Options, state: TrainState, data: TrainingData
) -> TrainConfig | None:
    """Plan a fit by L-BFGS, or return None if gradient steps are to be used."""
    algorithm, network = options.algorithm, state.networks[0]
    if algorithm not in ("auto", "exact", "pseudolikelihood"):
        return None
    obstacles = {
        "needs n_components=0": len(network.units) > 1,
        "needs all the data at once, so partial_fit cannot use it": options.partial,
        "cannot run on a cluster": isinstance(data.rows, ClusterRows),
        "takes only binary and categorical columns": data.encoding.is_numeric,
        "needs visible couplings": options.lateral == "hidden",
    }
    obstacle = next((text for text, applies in obstacles.items() if applies), None)
    grid = Enumeration(network, np.ones(network.units[0].width, bool)).grid
    chosen = _chosen(algorithm, "exact" if grid.fits(21) else "pseudolikelihood")
    if obstacle is None and chosen == "exact" and data.rows.has_missing():
        obstacle = "takes no missing cells"
    if obstacle is None and data.presence < _LEAST_PRESENCE:
        obstacle = f"takes at most {1 - _LEAST_PRESENCE:.0%} of missing cells"
    if obstacle:
        if algorithm == "auto":
            return None
        raise ValueError(f"algorithm={algorithm!r} {obstacle}. Use 'pcd'.")
    algorithm = chosen
    if algorithm == "exact" and not grid.fits(27):
        raise ValueError(
            f"algorithm='exact' would enumerate 2**{grid.log2_size:.0f} states, which is too "
            "many (the limit is 22 binary columns). Use 'pseudolikelihood' or 'pcd'."
        )
    decay = 15 * _prior_strength(options, state, data)
    if algorithm == "exact":
        # A prior deviation of 3 on the log odds ratio keeps that of a rare column finite.
        coding = np.where(data.encoding.is_category, 4, data.units.span**4)
        decay = float(coding.mean()) / (9 * data.rows.epoch_size)
    return TrainConfig(
        algorithm,
        "l-bfgs",
        Steps(np.nan),
        data.rows.epoch_size,
        _chosen(options.n_iter, LBFGS_ITER),
        1,
        _chosen(options.weight_decay, decay),
        options.l1_penalty,
        coupling_mask=options.coupling_mask,
    )
