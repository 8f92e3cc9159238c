"""Decorated kernels: their definitions, the recipes and variants made from those, and the Kernel object."""
