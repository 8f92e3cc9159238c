#include "cubepack/cpu/group_algorithms.h"
