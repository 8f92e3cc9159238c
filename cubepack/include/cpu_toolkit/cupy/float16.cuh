#include "cubepack/cupy_float16.h"
