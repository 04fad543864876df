"""Posteriors by numerical integration, vectorised over looks. docs/engine.md derives them.

Rows (looks, or pairs of arms) are the last axis of every array. Each choice of grid or of when
to stop is made row by row, so a look's numbers never depend on the looks beside it.
"""
