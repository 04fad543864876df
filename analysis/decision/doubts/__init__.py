"""Findings that could overturn a decision. No numpy here: the settings read the names.

Each doubt is the module of its name. Its `CHECKS` are functions from `Facts` to `Finding`s.
"""

from typing import Literal

DoubtName = Literal[
    "feed", "impossible", "ambiguous", "split", "unmatched", "lopsided", "harm", "fading"
]
"""The one list of them. Faults in the data come first, as they may explain the rest."""
