#include "cubepack/cpu/math_constants.h"
