"""Examine a host, and try the whole pipeline on it."""
