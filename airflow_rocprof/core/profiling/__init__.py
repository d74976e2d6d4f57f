"""Run one shard: prepare with no lease, measure under one lease, collect."""
