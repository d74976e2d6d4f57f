"""Offline tuning of hipBLASLt, checked by an A/B. Start at ``procedure.py``."""
