"""An A/B: two builds take turns on each shard until its shapes are decided. Start at ``stages.py``."""
