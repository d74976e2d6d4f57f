"""What is worth tuning: each shape's time, held against what its GPU can reach."""
