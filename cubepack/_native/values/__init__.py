"""Element types, numbers and Info: what a kernel is given by value."""
