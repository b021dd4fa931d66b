"""A pretrained stack, fine-tuned by scikit-learn's backpropagation."""

from typing import ClassVar

import numpy as np

from skbm._estimators.classifying import Classifying
from skbm._estimators.docs import shared_docs
from skbm._estimators.given import stack_attributes
from skbm._estimators.parameters import (
    AUTO,
    LAYER_SIZES,
    POSITIVE,
    RULES,
    Seed,
    VisibleUnits,
    integer,
    number,
    one_of,
)
from skbm._estimators.tabular import Attributes
from skbm._inference.feed_forward import FeedForward
from skbm._learn import init, recipes
from skbm._learn.state import TrainState
from skbm._model.network import Network
from skbm._ops import Array
from skbm.units import Categorical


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

    See Also
    --------
    DeepBeliefNetwork : A restricted machine on top of directed layers.
    RBMClassifier : A restricted machine that also models the class.
    sklearn.neural_network.MLPClassifier : The same kind of network, without pretraining.

    References
    ----------
    - Hinton, G. E., Osindero, S. and Teh, Y. W. (2006). A fast learning algorithm for deep
      belief nets. Neural Computation, 18(7).
    - Hinton, G. E. and Salakhutdinov, R. (2006). Reducing the dimensionality of data with
      neural networks. Science, 313(5786).
    - Bengio, Y., Lamblin, P., Popovici, D. and Larochelle, H. (2007). Greedy layer-wise
      training of deep networks. NIPS 19.

    Examples
    --------
    >>> from skbm import DeepBeliefClassifier
    >>> X, y = [[1, 1, 0], [0, 1, 1]] * 50, ["left", "right"] * 50
    >>> DeepBeliefClassifier((8, 4), random_state=0).fit(X, y).predict([[1, 1, 0]]).tolist()
    ['left']
    """

    _rules: ClassVar = {
        **RULES,
        "n_components": integer(1) | LAYER_SIZES,
        "algorithm": one_of("pcd", "cd", "pt"),
        "n_fine_tune_iter": integer(1) | AUTO,
        "fine_tune_learning_rate": POSITIVE,
        "input_dropout": number("a number from 0 to below 1", lambda value: 0 <= value < 1) | AUTO,
    }
    _start, _recipe = init.feed_forward, recipes.feed_forward

    coefs_: list[Array]
    intercepts_: list[Array]
    #: The visible and hidden biases and the couplings of the first pretrained machine.
    _filler: list[Array]

    def __init__(
        self,
        n_components: int | tuple[int, ...] = (256, 256),
        *,
        visible_units: VisibleUnits = "auto",
        missing_values: float = np.nan,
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
        random_state: Seed = None,
    ) -> None:
        self._store(locals())

    def _class_log_odds(self, inference: FeedForward, values: Array) -> Array:
        return inference.fields(values)[-1]

    def _inference_for(self, state: TrainState, variance: Array) -> FeedForward:
        return FeedForward(state.networks[0], state.networks[1], state.means)

    def _networks(self) -> list[Network]:
        biases = list(self.intercepts_)
        hidden = self._hidden_layers(biases[1:-1])
        units = [self._encoding.units, *hidden, Categorical([biases[-1].shape[0]])]
        filler = Network.stack(units[:2], self._filler[:2], self._filler[2:])
        return [Network.stack(units, biases, self.coefs_), filler]

    def _published(self, networks: list[Network]) -> Attributes:
        network, filler = networks
        return stack_attributes(network) | {"_filler": [*filler.biases, *filler.coefs]}
