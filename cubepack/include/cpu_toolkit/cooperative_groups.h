#include "cubepack/cpu/cooperative_groups.h"
