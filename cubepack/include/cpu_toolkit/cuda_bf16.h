#include "cubepack/cpu/bfloat16.h"
