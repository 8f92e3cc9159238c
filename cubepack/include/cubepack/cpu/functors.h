// The operators that kernels give to CUB, without the cost of <functional>.
#ifndef CUBEPACK_CPU_FUNCTORS_H
#define CUBEPACK_CPU_FUNCTORS_H

#include "cubepack/cpu/libcudacxx.h"

#define CUBEPACK_FUNCTOR(name, result)                                                        \
    template <class Ty = void> struct name {                                                  \
        constexpr Ty operator()(const Ty& a, const Ty& b) const { return result; }            \
    };                                                                                        \
    template <> struct name<void> {                                                           \
        template <class Left, class Right>                                                    \
        constexpr auto operator()(const Left& a, const Right& b) const { return result; }     \
    };

namespace cuda {

CUBEPACK_FUNCTOR(maximum, a < b ? b : a)
CUBEPACK_FUNCTOR(minimum, b < a ? b : a)

namespace std {
CUBEPACK_FUNCTOR(plus, a + b)
CUBEPACK_FUNCTOR(multiplies, a * b)
CUBEPACK_FUNCTOR(bit_and, a & b)
CUBEPACK_FUNCTOR(bit_or, a | b)
CUBEPACK_FUNCTOR(bit_xor, a ^ b)
}  // namespace std

}  // namespace cuda

#undef CUBEPACK_FUNCTOR

#endif
