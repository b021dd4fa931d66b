"""The other libraries, each doing PCD-1 or CD-1 on float32, on the CPU or a torch device."""

import logging
import os

# learnergy reads these on import. Its logs and bars are no part of training.
os.environ["TQDM_DISABLE"] = "1"
logging.disable(logging.INFO)

import torch  # noqa: E402
from learnergy.models.bernoulli import RBM  # noqa: E402
from rbms.bernoulli_bernoulli.classes import BBRBM  # noqa: E402
from rbms.partition_function.ais import compute_partition_function_ais  # noqa: E402
from sklearn.neural_network import BernoulliRBM  # noqa: E402


def fit_sklearn(X, n_hidden, batch, n_iter):
    return BernoulliRBM(n_hidden, learning_rate=0.01, batch_size=batch, n_iter=n_iter).fit(X)


def fit_learnergy(X, n_hidden, batch, n_iter):
    rows = torch.utils.data.TensorDataset(torch.as_tensor(X), torch.zeros(len(X)))
    RBM(X.shape[1], n_hidden, learning_rate=0.01).fit(rows, batch, n_iter)


@torch.no_grad()
def fit_rbms(X, n_hidden, batch, n_iter):
    """The update of its training loop, without that loop's files and logs."""
    X = torch.as_tensor(X)
    weights = 1e-4 * torch.randn(X.shape[1], n_hidden, device=X.device)
    model = BBRBM(weights, X.new_zeros(X.shape[1]), X.new_zeros(n_hidden))
    model.init_grad()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, maximize=True)
    chains = model.init_chains(batch)
    for _ in range(n_iter):
        for rows in torch.randperm(len(X)).split(batch):
            optimizer.zero_grad(set_to_none=False)
            data = model.init_chains(len(rows), start_v=X[rows])
            chains = model.sample_state(chains, n_steps=1)
            model.compute_gradient(data, chains)
            optimizer.step()


def as_rbms(model):
    arrays = model.components_.T, model.intercept_visible_, model.intercept_hidden_
    return BBRBM(*(torch.as_tensor(array).float().contiguous() for array in arrays))


def as_sklearn(model):
    peer = BernoulliRBM(model.n_components, random_state=0)
    for name in ("components_", "intercept_visible_", "intercept_hidden_", "n_features_in_"):
        setattr(peer, name, getattr(model, name))
    return peer


def gibbs_rbms(peer, X, n_steps):
    return peer.sample_state(peer.init_chains(len(X), start_v=torch.as_tensor(X)), n_steps)


def anneal_rbms(peer, n_chains, n_steps):
    return compute_partition_function_ais(n_chains, n_steps + 1, peer)
