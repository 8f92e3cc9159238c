"""The CPU back end: the host compiler, and the loader for what it builds."""
