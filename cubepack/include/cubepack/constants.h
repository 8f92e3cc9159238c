// Constants that a host compiler has and NVRTC does not.
#ifndef CUBEPACK_CONSTANTS_H
#define CUBEPACK_CONSTANTS_H

#ifndef NAN
#define NAN __builtin_bit_cast(float, 0x7fc00000)
#endif
#ifndef INFINITY
#define INFINITY __builtin_bit_cast(float, 0x7f800000)
#endif
#ifndef M_PI
#define M_PI 3.14159265358979323846
#endif
#ifndef M_E
#define M_E 2.7182818284590452354
#endif

#endif
