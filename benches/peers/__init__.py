"""Launchers that are measured only when installed. Each module has `cases()`."""
