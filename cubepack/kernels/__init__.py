"""Decorated kernels: their definitions, the plans and variants made from those, and the Kernel object."""
