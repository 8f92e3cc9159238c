"""The PTX route to the CPU: NVRTC makes PTX, and this package makes C++ of that, for the host's compiler."""
