// The whole driver as one translation unit, which builds several times faster than its parts would.
// Each part may use what those above it define.
#include <Python.h>

// clang-format off
#include "device.cpp"
#include "context.cpp"
#include "memory.cpp"
#include "cubin.cpp"
#include "module.cpp"
#include "log.cpp"
#include "stream.cpp"
#include "launch.cpp"
#include "graph.cpp"
#include "tensor_map.cpp"
#include "cupy_runtime.cpp"
