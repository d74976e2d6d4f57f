"""The triggers behind the deferrable sensors."""
