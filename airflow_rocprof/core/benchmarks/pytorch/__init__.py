"""Read the GEMMs that PyTorch and the tools around it record."""
