"""Find the first slow one of several builds, by A/Bs."""
