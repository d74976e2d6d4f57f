"""Estimate a benchmark, balance it, and write its shards."""
