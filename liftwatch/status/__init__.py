"""Where each experiment stands: in words that the report shares, for a terminal, and as JSON."""
