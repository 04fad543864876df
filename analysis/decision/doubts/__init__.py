"""Findings that could overturn a decision. `review.py` has the one list of them."""
