"""Training. Nothing here imports an estimator."""
