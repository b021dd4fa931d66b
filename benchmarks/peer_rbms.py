"""The peer rbms, doing PCD-1 on float32, on the device of its input."""

import torch
from rbms.bernoulli_bernoulli.classes import BBRBM
from rbms.partition_function.ais import compute_partition_function_ais


@torch.no_grad()
def fit(X, n_hidden, batch, n_iter):
    """The update of its training loop, without that loop's files and logs."""
    X = torch.as_tensor(X)
    weights = 1e-4 * torch.randn(X.shape[1], n_hidden, device=X.device)
    model = BBRBM(weights, X.new_zeros(X.shape[1]), X.new_zeros(n_hidden))
    model.init_grad()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, maximize=True)
    chains = model.init_chains(batch)
    for _ in range(n_iter):
        for rows in torch.randperm(len(X), device=X.device).split(batch):
            optimizer.zero_grad(set_to_none=False)
            data = model.init_chains(len(rows), start_v=X[rows])
            chains = model.sample_state(chains, n_steps=1)
            model.compute_gradient(data, chains)
            optimizer.step()


def like(model):
    arrays = model.components_.T, model.intercept_visible_, model.intercept_hidden_
    return BBRBM(*(torch.as_tensor(array).float().contiguous() for array in arrays))


def gibbs(peer, X, n_steps):
    return peer.sample_state(peer.init_chains(len(X), start_v=torch.as_tensor(X)), n_steps)


def anneal(peer, n_chains, n_steps):
    return compute_partition_function_ais(n_chains, n_steps + 1, peer)
