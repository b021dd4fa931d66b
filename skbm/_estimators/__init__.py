"""The scikit-learn estimators: one file a model, and the bases they share."""
