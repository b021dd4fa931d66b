"""A pretrained stack, fine-tuned by scikit-learn's backpropagation."""

import warnings
from dataclasses import replace
from itertools import pairwise
from math import ceil
from typing import Any, ClassVar

import numpy as np

from skbm import _ops as ops
from skbm._estimators.classifying import Classifying, class_shares
from skbm._estimators.docs import shared_docs
from skbm._estimators.history import Recorder
from skbm._estimators.job import Job
from skbm._estimators.parameters import AUTO, LAYER_SIZES, POSITIVE, RULES, integer, number, one_of
from skbm._estimators.plan import is_fixed_run
from skbm._estimators.stacking import layer_model, pretrain
from skbm._inference.feed_forward import FeedForward
from skbm._inference.mean_field import filled
from skbm._model.network import Network
from skbm._ops import Array, Noise
from skbm.units import Bernoulli, Categorical, Units

_BATCH_SIZE = 128
#: The rate falls in this many steps, since one MLPClassifier keeps one rate.
_N_STAGES = 6
_LEAST_UPDATES, _USUAL_EPOCHS = 1500, 30
_CHUNK_CELLS = 2**23
_ALPHA = 1e-3
_DROPOUT, _WIDE = 0.2, 25
_LEAST_DEVIATION = 1.0
_FIRST_SELF_TAUGHT_STAGE, _CONFIDENT, _MOST_GUESSED = 1, 0.9, 0.75


@shared_docs
class DeepBeliefClassifier(Classifying):
    """A neural network whose layers are first trained, without labels, as restricted machines.

    scikit-learn's `MLPClassifier` then fine-tunes it on the labelled rows. The parameters
    from `algorithm` on are those of each restricted machine. Missing cells are filled with
    their mean under the first one.

    Parameters
    ----------
    n_components : int or tuple of int, default=(256, 256)
        Units in each hidden layer, nearest the data first.
    {visible_units}
    n_fine_tune_iter : int or "auto", default="auto"
        Epochs of backpropagation. "auto" is `n_iter` if that is an integer, else 30. Unless
        that integer comes with ``early_stopping=False``, it is raised to make 1,500 updates.
    fine_tune_learning_rate : float, default=0.004
        Adam's first step size, which falls to near zero.
    input_dropout : float or "auto", default="auto"
        In fine-tuning, the share of the cells that are hidden at random. "auto" rises from
        0 at 25 columns to 0.2 at 50.
    algorithm : {"cd", "pcd", "pt"}, default="cd"
        Where model moments come from: chains started at each batch, persistent chains,
        or parallel tempering.
    {chains}
    {sparsity_target}
    {training}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    coefs_ : list of ndarray
        ``coefs_[l]``, of shape (size of layer l, size of layer l + 1), points up. Layer 0
        is visible, and the last has a unit for each class.
    intercepts_ : list of ndarray
        Biases of each layer. Those of layer 0 play no part.
    {attributes}

    Examples
    --------
    >>> from skbm import DeepBeliefClassifier
    >>> X, y = [[1, 1, 0], [0, 1, 1]] * 50, ["left", "right"] * 50
    >>> DeepBeliefClassifier((8, 4), random_state=0).fit(X, y).predict([[1, 1, 0]]).tolist()
    ['left']
    """

    __module__ = "skbm"
    _rules: ClassVar = {
        **RULES,
        "n_components": integer(1) | LAYER_SIZES,
        "algorithm": one_of("pcd", "cd", "pt"),
        "n_fine_tune_iter": integer(1) | AUTO,
        "fine_tune_learning_rate": POSITIVE,
        "input_dropout": number("a number from 0 to below 1", lambda value: 0 <= value < 1) | AUTO,
    }

    n_iter: Any
    n_fine_tune_iter: Any
    fine_tune_learning_rate: float
    input_dropout: Any
    #: The visible and hidden biases and the couplings of the first pretrained machine.
    _filler: list[Array]

    def __init__(
        self,
        n_components: int | tuple[int, ...] = (256, 256),
        *,
        visible_units: Any = "auto",
        n_fine_tune_iter: int | str = "auto",
        fine_tune_learning_rate: float = 0.004,
        input_dropout: float | str = "auto",
        algorithm: str = "cd",
        n_gibbs_steps: int | str = "auto",
        n_chains: int | str = "auto",
        n_temperatures: int = 8,
        sparsity_target: float | str | None = "auto",
        learning_rate: float | str = "auto",
        optimizer: str = "auto",
        batch_size: int | str = "auto",
        n_iter: int | str = "auto",
        weight_decay: float | str = "auto",
        early_stopping: bool = True,
        validation_fraction: float = 0.1,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self._store(locals())

    def _class_log_odds(self, inference: FeedForward, values: Array) -> Array:
        return inference.fields(values)[-1]

    def _initial(self, units: Units, means: Array, rng: Noise) -> tuple[list[Network], list[Array]]:
        (stack,), all_means = layer_model(self, self.n_components)._initial(units, means, rng)
        n_classes = len(self.classes_)
        network = Network.stack(
            [*stack.units, Categorical([n_classes])],
            [*stack.biases, np.zeros(n_classes)],
            [*stack.coefs, np.zeros((stack.units[-1].width, n_classes))],
        )
        return [network, stack.section(0, 2)], [*all_means, np.full(n_classes, 1 / n_classes)]

    def _start_from_data(self, job: Job) -> None:
        network, labelled = job.networks[0], job.rows
        network.biases[-1] += np.log(class_shares(labelled, len(self.classes_)))
        machines: list[Network] = []
        try:
            pretrain(self, replace(job, rows=replace(labelled, targets=None)), machines)
        finally:
            for low, machine in enumerate(machines):
                network.couplings[low, low + 1] = machine.coefs[0].copy()
                network.biases[low + 1] = machine.biases[1].copy()
            job.networks[1:] = machines[:1] or job.networks[1:]
        _wake_idle_units(job)

    def _fine_tuning_epochs(self, updates_per_epoch: int) -> int:
        if self.n_fine_tune_iter != "auto":
            return self.n_fine_tune_iter
        if is_fixed_run(vars(self)):
            return self.n_iter
        usual = _USUAL_EPOCHS if self.n_iter == "auto" else self.n_iter
        return max(usual, ceil(_LEAST_UPDATES / updates_per_epoch))

    def _train(self, job: Job) -> None:
        if len(self.classes_) == 1:
            return
        rows, network = job.rows.subset(job.rows.scorable), job.networks[0]
        batch_size = min(_BATCH_SIZE, rows.epoch_size)
        per_epoch = ceil(rows.epoch_size / batch_size)
        n_epochs = self._fine_tuning_epochs(per_epoch)
        take, centre = rows.stream(job.rng.generator), job.means[0] * job.gain
        unlabelled = job.rows.copies - job.rows.scorable
        take_unlabelled = unlabelled.any() and job.rows.subset(unlabelled).stream(job.rng.generator)
        edges = np.linspace(0, n_epochs * per_epoch, _N_STAGES + 1).round().astype(int).tolist()
        with Recorder(self, job, n_epochs, per_epoch) as record:
            for stage, (start, stop) in enumerate(pairwise(edges)):
                rate = self.fine_tune_learning_rate * (1 - stage / _N_STAGES) ** 2
                mlp = self._as_mlp(job, centre, batch_size, rate)
                for chunk in ops.blocks(stop - start, batch_size * network.width, _CHUNK_CELLS):
                    numbers = take((chunk.stop - chunk.start) * batch_size)
                    classes = rows.targets[numbers]
                    if take_unlabelled and stage >= _FIRST_SELF_TAUGHT_STAGE:
                        _add_guesses(job, numbers, classes, take_unlabelled(len(numbers)))
                    _backpropagate(mlp, self._inputs(job, numbers, centre), classes)
                    _copy_back(mlp, network, centre)
                    record(start + chunk.stop, rate, None)

    def _inputs(self, job: Job, numbers: Array, centre: Array) -> Array:
        """Return centred rows, with some variables dropped to their mean."""
        values = filled(job.networks[1], job.encoded(numbers) * job.gain, [centre, job.means[1]])
        units, share = job.encoding.units, self._dropout(job)
        kept = job.rng.generator.random((len(values), len(units.starts)), np.float32) >= share
        return np.asarray(values - centre) * kept[:, units.variables] / np.float32(1 - share)

    def _dropout(self, job: Job) -> float:
        if self.input_dropout != "auto":
            return self.input_dropout
        # In a narrow table each column is needed, and no other stands in for it.
        return _DROPOUT * min(1, max(0, len(job.encoding.units.starts) / _WIDE - 1))

    def _as_mlp(self, job: Job, centre: Array, batch_size: int, rate: float) -> Any:
        """Return an MLPClassifier, on centred inputs, that holds the job's parameters."""
        # Imported on use: it would double the time of ``import skbm``.
        from sklearn.neural_network import MLPClassifier

        network, n_classes = job.networks[0], len(self.classes_)
        mlp = MLPClassifier(
            self._feature_sizes(),
            activation="logistic",
            alpha=_ALPHA,
            batch_size=batch_size,
            learning_rate_init=rate,
            shuffle=False,
            random_state=0,
        )
        # One step makes its arrays, which are then overwritten.
        numbers = job.rows.subset(job.rows.scorable).spread(batch_size)
        inputs = self._inputs(job, numbers, centre)
        _backpropagate(mlp, inputs, job.rows.targets[numbers], classes=np.arange(n_classes))
        coefs, biases = network.coefs, network.biases[1:]
        biases[0] = biases[0] + centre @ coefs[0]
        if n_classes == 2:
            # It has a single output then: the log-odds of the second class.
            coefs[-1], biases[-1] = np.diff(coefs[-1]), np.diff(biases[-1])
        for own, ours in zip([*mlp.coefs_, *mlp.intercepts_], [*coefs, *biases], strict=True):
            own[...] = ours
        return mlp

    def _inference_for(
        self, networks: list[Network], means: list[Array], variance: Array
    ) -> FeedForward:
        return FeedForward(networks[0], networks[1], means)

    def _networks(self) -> list[Network]:
        biases = list(self.intercepts_)
        hidden = [Bernoulli(len(bias)) for bias in biases[1:-1]]
        units = [self._encoding.units, *hidden, Categorical([len(biases[-1])])]
        filler = Network.stack(units[:2], self._filler[:2], self._filler[2:])
        return [Network.stack(units, biases, self.coefs_), filler]

    def _publish(self, networks: list[Network]) -> None:
        self.coefs_: list[Array] = networks[0].coefs
        self.intercepts_: list[Array] = networks[0].biases
        self._filler = [*networks[1].biases, *networks[1].coefs]


def _wake_idle_units(job: Job) -> None:
    """Add random weights to units whose field hardly varies from row to row.

    Pretraining leaves idle the units that p(row) does not need. The class may need them,
    and backpropagation through logistic units would not wake them.
    """
    network, filler = job.networks
    below = filled(filler, job.spread(500) * job.gain, [job.means[0] * job.gain, job.means[1]])
    for layer, coef in enumerate(network.coefs[:-1], start=1):
        centre, extra = below.mean(axis=0), job.rng.normal(coef.shape)
        lacking = (_LEAST_DEVIATION**2 - ((below - centre) @ coef).var(axis=0)).clip(0)
        extra = extra * np.sqrt(lacking / (below.var(axis=0).sum() + 0.1))
        coef += extra
        network.biases[layer] -= centre @ extra
        below = ops.sigmoid(below @ coef + network.biases[layer])


def _add_guesses(job: Job, numbers: Array, classes: Array, unlabelled: Array) -> None:
    """Put unlabelled rows whose class the network is sure of in the place of labelled ones.

    Each takes the place of a row of its class, so that no class grows on its own guesses.
    """
    network = FeedForward(
        job.networks[0], job.networks[1], [job.means[0] * job.gain, *job.means[1:]]
    )
    odds = np.asarray(network.hidden_means(job.encoded(unlabelled) * job.gain)[-1])
    for label, confidence in enumerate(odds.T):
        places = np.flatnonzero(classes == label)
        places = job.rng.generator.permutation(places)[: int(_MOST_GUESSED * len(places))]
        guesses = unlabelled[confidence > _CONFIDENT][: len(places)]
        numbers[places[: len(guesses)]] = guesses


def _backpropagate(mlp: Any, *arguments: Any, **keywords: Any) -> None:
    """Call `partial_fit`, which turns Ctrl-C into a warning, and turn that back."""
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Training interrupted")
        try:
            mlp.partial_fit(*arguments, **keywords)
        except UserWarning as warning:
            raise warning.__context__ or warning from None


def _copy_back(mlp: Any, network: Network, centre: Array) -> None:
    ours = [*network.coefs, *network.biases[1:]]
    for array, own in zip(ours, [*mlp.coefs_, *mlp.intercepts_], strict=True):
        array[...] = own if own.shape == array.shape else own * [-0.5, 0.5]
    network.biases[1] -= centre @ network.coefs[0]
