#include "cubepack/cpu/complex.h"
