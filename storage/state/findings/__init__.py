"""What is known of an experiment's data beyond its totals, for the doubts and for `health`."""
