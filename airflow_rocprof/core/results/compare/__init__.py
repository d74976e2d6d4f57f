"""Judge a run against its history. Only ``noise``, ``baseline`` and ``judge`` import NumPy."""
