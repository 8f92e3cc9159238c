#include "cubepack/cpu/half.h"
