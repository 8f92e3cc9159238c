"""How a kernel's threads cover its work, one way to a file."""
