"""Decorated kernels: their definitions, and the recipes and variants made from those."""
