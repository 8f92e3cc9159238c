#include "cubepack/cpu/wmma.h"
