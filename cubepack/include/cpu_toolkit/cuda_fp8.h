#include "cubepack/cpu/float8.h"
