"""The neural autoregressive distribution estimator: any cell given any others."""
