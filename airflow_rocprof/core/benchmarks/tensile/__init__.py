"""Tensile's benchmark configs."""
