import os

# Or else JAX takes three quarters of a GPU that it shares with torch, CuPy and the other workers.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")  # for a mesh
