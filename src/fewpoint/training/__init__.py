"""One episodic training loop for all methods."""
