"""What a run leaves behind: measurements, shard results, packages, verdicts and the report."""
