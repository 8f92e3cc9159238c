"""A kernel as an operator of torch or of JAX: what `Kernel.torch_op` and `Kernel.jax_op` load."""
