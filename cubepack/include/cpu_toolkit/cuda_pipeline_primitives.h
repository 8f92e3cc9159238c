#include "cubepack/cpu/pipeline.h"
