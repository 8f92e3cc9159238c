"""Small kernels for each family of instructions, with fixed inputs and references written from the PTX manual."""
