"""Heads turn refined embeddings into scores, for a batch of episodes at once."""
