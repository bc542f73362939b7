"""Text tables: how their rows are written, and which columns hold what."""
