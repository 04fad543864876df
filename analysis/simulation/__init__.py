"""Experiments with a known truth, to measure a rule or a model."""
