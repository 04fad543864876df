"""The demo: a project of simulated events, and the story told while they arrive."""
