"""The stand-ins' code. Standard library only: they run under whichever python3 is on PATH."""
