// printf of a narrow float prints its value. This is C++11, since it also goes ahead of raw sources.
#ifndef CUBEPACK_PRINT_H
#define CUBEPACK_PRINT_H

struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;

namespace cubepack {

struct e4m3;
struct e5m2;
struct e8m0;

template <class Value> struct Printed { typedef Value type; };
template <> struct Printed<__half> { typedef float type; };
template <> struct Printed<__nv_bfloat16> { typedef float type; };
template <> struct Printed<__nv_fp8_e4m3> { typedef float type; };
template <> struct Printed<__nv_fp8_e5m2> { typedef float type; };
template <> struct Printed<e4m3> { typedef float type; };
template <> struct Printed<e5m2> { typedef float type; };
template <> struct Printed<e8m0> { typedef float type; };

// Has no type once nothing is left to convert, which leaves the call to the real printf.
template <class Given, class Converted> struct IfConverted { typedef int type; };
template <class Given> struct IfConverted<Given, Given> {};

}  // namespace cubepack

template <class... Values, typename cubepack::IfConverted<
                               void(Values...), void(typename cubepack::Printed<Values>::type...)>::type = 0>
__device__ __forceinline__ int printf(const char* format, Values... values) {
    return printf(format, static_cast<typename cubepack::Printed<Values>::type>(values)...);
}

#endif
