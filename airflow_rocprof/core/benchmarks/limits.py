"""What a benchmark may hold."""

MAX_SIZES = 1_000_000
TOO_MANY_SIZES = f"the benchmark has more than {MAX_SIZES:,} sizes. Divide it into several."

STRAY_BYTE = "\N{REPLACEMENT CHARACTER}"
"""What a byte that is not UTF-8 is read as. It does no harm in a line that is passed over."""
NOT_UTF8 = "this is not UTF-8 text. Save the file as UTF-8."
