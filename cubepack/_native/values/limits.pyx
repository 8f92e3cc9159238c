"""The limits in limits.pxd, for Python."""
