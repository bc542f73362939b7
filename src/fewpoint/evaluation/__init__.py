"""Measuring a method on episodes."""
