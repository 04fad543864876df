"""Where rows come from, and the account of what has been read."""
