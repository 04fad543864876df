"""Priors on the effect: their families, and learning one from past experiments."""
