#include "cubepack/cpu/builtins.h"
