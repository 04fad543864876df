"""When enrolment is too faulty for any estimate to be trusted. No numpy: alerts read this too."""

MISMATCH_P = 0.001
"""A look whose sample-ratio p is below this is invalid."""

SEVERAL_ARMS_SHARE = 0.10
"""A look with more than this share of its units seen in several arms is invalid."""
