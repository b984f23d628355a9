"""Prediction and training on a GPU, beside plain torch and Flair. It needs no download or data."""
