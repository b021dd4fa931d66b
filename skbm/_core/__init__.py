"""The maths: arrays in, arrays out. Nothing here imports scikit-learn."""
