// C++ computes sqrt(2) and pow(2.f, 0.5) in double, as the CPU does. NVRTC alone finds them ambiguous.
// codegen/implicit.py applies these macros to the functions that a source calls. This is C++11.
#ifndef CUBEPACK_STD_PROMOTIONS_H
#define CUBEPACK_STD_PROMOTIONS_H

namespace cubepack {

// Names a type only for an integer, which alone can be added to a pointer and is no class.
template <class Number, bool = __is_class(Number)> struct Offset {};
template <class Number> struct Offset<Number, false> { typedef Number type; };
template <class Number> using IfInteger = decltype((char*)0 + typename Offset<Number>::type());

}  // namespace cubepack

#define CUBEPACK_PROMOTE_ONE(name)                                \
    template <class Number, class = cubepack::IfInteger<Number>> \
    __device__ inline decltype(name(0.0)) name(Number x) { return name(double(x)); }

#define CUBEPACK_PROMOTE_TWO(name)                                                                            \
    template <class Left, class Right, class = cubepack::IfInteger<Left>, class = cubepack::IfInteger<Right>> \
    __device__ inline double name(Left x, Right y) { return name(double(x), double(y)); }                     \
    template <class = void> __device__ inline double name(float x, double y) { return name(double(x), y); }   \
    template <class = void> __device__ inline double name(double x, float y) { return name(x, double(y)); }

#endif
