"""A generated kernel's call: its signature, its recipes, and the one executor that runs them."""
