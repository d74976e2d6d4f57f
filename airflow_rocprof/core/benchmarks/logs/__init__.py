"""Read the calls that hipBLASLt and rocBLAS log, as profile records or as command lines."""
