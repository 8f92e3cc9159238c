"""`Kernel` and the decorators. They stand above the operators and the tools, which `Kernel`'s methods lead to."""
