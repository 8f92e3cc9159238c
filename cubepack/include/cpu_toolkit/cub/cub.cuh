#include "cubepack/cpu/cub_block.h"
