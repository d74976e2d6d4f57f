"""How large a benchmark may be."""

MAX_SIZES = 1_000_000
MAX_DIMENSION = 2**63 - 1
TOO_MANY_SIZES = f"the benchmark has more than {MAX_SIZES:,} sizes. Divide it into several."
