// The integers of fixed width, as libcu++ has them under NVRTC. codegen/implicit.py takes single lines.
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned uint32_t;
typedef unsigned long long uint64_t;
typedef unsigned short ushort;
typedef unsigned uint;
// A host compiler defines these two itself, to agree with its C library.
#define __INTPTR_TYPE__ long long
#define __UINTPTR_TYPE__ unsigned long long
typedef __INTPTR_TYPE__ intptr_t;
typedef __UINTPTR_TYPE__ uintptr_t;
