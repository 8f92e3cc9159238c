#include "cubepack/cpu/cub_warp.h"
