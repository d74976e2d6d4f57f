"""The records that the other packages share, and their stored forms."""
