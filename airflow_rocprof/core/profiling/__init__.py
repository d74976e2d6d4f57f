"""Run one shard: lease a device, supervise the command, check what it left, publish."""
