// CubeCL's sizes of the block and of the grid. codegen/implicit.py takes the lines that a kernel needs.
#define CUBE_DIM (::cubepack::cube_size())
#define CUBE_DIM_X (::cubepack::Index(::blockDim.x))
#define CUBE_DIM_Y (::cubepack::Index(::blockDim.y))
#define CUBE_DIM_Z (::cubepack::Index(::blockDim.z))
#define CUBE_COUNT (::cubepack::cube_count())
#define CUBE_COUNT_X (::cubepack::Index(::gridDim.x))
#define CUBE_COUNT_Y (::cubepack::Index(::gridDim.y))
#define CUBE_COUNT_Z (::cubepack::Index(::gridDim.z))
