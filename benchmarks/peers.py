"""The peers that are timed only on the CPU, each doing PCD-1 or CD-1 on float32."""

import logging
import os
from functools import partial

# learnergy reads these on import. Its logs and bars are no part of training.
os.environ["TQDM_DISABLE"] = "1"
logging.disable(logging.INFO)

import jax  # noqa: E402
import numpy as np  # noqa: E402
import torch  # noqa: E402
from dimod import BinaryQuadraticModel  # noqa: E402
from dwave.samplers import SimulatedAnnealingSampler  # noqa: E402
from jaxbm import RBM_chain  # noqa: E402
from learnergy.models.bernoulli import RBM  # noqa: E402
from sklearn.neural_network import BernoulliRBM  # noqa: E402


def fit_sklearn(X, n_hidden, batch, n_iter):
    return BernoulliRBM(n_hidden, learning_rate=0.01, batch_size=batch, n_iter=n_iter).fit(X)


def fit_learnergy(X, n_hidden, batch, n_iter):
    rows = torch.utils.data.TensorDataset(torch.as_tensor(X), torch.zeros(len(X)))
    RBM(X.shape[1], n_hidden, learning_rate=0.01).fit(rows, batch, n_iter)


def as_sklearn(model):
    peer = BernoulliRBM(model.n_components, random_state=0)
    for name in ("components_", "intercept_visible_", "intercept_hidden_", "n_features_in_"):
        setattr(peer, name, getattr(model, name))
    return peer


def gibbs_jaxbm(model, X, n_steps):
    """Return the compiled call, so that compiling is not timed."""
    arrays = model.components_.T, model.intercept_visible_, model.intercept_hidden_
    parameters = [jax.numpy.asarray(array, np.float32) for array in arrays]
    chain = partial(RBM_chain, n_samples=None, steps=n_steps, spin=False, in_jit=True)
    chains = jax.jit(jax.vmap(chain, (0, 0, 0, None, None, None)))
    keys, hidden = jax.random.split(jax.random.key(0), len(X)), model.transform(X).round()

    def run():
        return jax.block_until_ready(chains(keys, X, hidden, *parameters))

    run()
    return run


def gibbs_dwave(couplings, X, n_steps):
    """Return a call of its heat-bath sweeps at a fixed temperature."""
    model = BinaryQuadraticModel(np.zeros(len(couplings)), -np.triu(couplings), 0, "SPIN")
    return partial(
        SimulatedAnnealingSampler().sample,
        model,
        initial_states=(X.astype(np.int8), range(len(couplings))),
        beta_schedule_type="custom",
        beta_schedule=np.ones(n_steps),
        proposal_acceptance_criteria="Gibbs",
    )
