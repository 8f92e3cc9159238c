// Arithmetic that mixes a narrow float with another type. CUDA leaves it ambiguous; here it is done in f32.
#ifndef CUBEPACK_NARROW_H
#define CUBEPACK_NARROW_H
#include "cubepack/print.h"
#include "cubepack/types.h"

namespace cubepack {

template <class Elem> constexpr bool is_real = is_narrow<Elem> || is_arithmetic<Elem>;

// Two f16 or two bf16 keep CUDA's own operators.
template <class Left, class Right>
using WhenWidened = When<is_real<Left> && is_real<Right> && (is_narrow<Left> || is_narrow<Right>) &&
                         (!is_same<Left, Right> || is_float8<Left>)>;

}  // namespace cubepack

#define CUBEPACK_WIDENED(op)                                                   \
    template <class Left, class Right, cubepack::WhenWidened<Left, Right> = 0> \
    CUBEPACK_INLINE auto operator op(const Left& a, const Right& b) {          \
        return Acc<Left>(a) op Acc<Right>(b);                                  \
    }
#define CUBEPACK_WIDENED_ARITHMETIC(op)                                        \
    CUBEPACK_WIDENED(op)                                                       \
    template <class Left, class Right, cubepack::WhenWidened<Left, Right> = 0> \
    CUBEPACK_INLINE Left& operator op##=(Left& a, const Right& b) {            \
        return a = Left(a op b);                                               \
    }
CUBEPACK_WIDENED_ARITHMETIC(+) CUBEPACK_WIDENED_ARITHMETIC(-)
CUBEPACK_WIDENED_ARITHMETIC(*) CUBEPACK_WIDENED_ARITHMETIC(/)
CUBEPACK_WIDENED(==) CUBEPACK_WIDENED(!=) CUBEPACK_WIDENED(<) CUBEPACK_WIDENED(<=)
CUBEPACK_WIDENED(>) CUBEPACK_WIDENED(>=)
#undef CUBEPACK_WIDENED_ARITHMETIC
#undef CUBEPACK_WIDENED

#define CUBEPACK_WIDENED(function)                                       \
    template <class Elem, cubepack::When<cubepack::is_narrow<Elem>> = 0> \
    CUBEPACK_INLINE auto function(Elem x) { return function(f32(x)); }
CUBEPACK_WIDENED(abs) CUBEPACK_WIDENED(fabs) CUBEPACK_WIDENED(sqrt) CUBEPACK_WIDENED(rsqrt)
CUBEPACK_WIDENED(exp) CUBEPACK_WIDENED(exp2) CUBEPACK_WIDENED(log) CUBEPACK_WIDENED(log2)
CUBEPACK_WIDENED(sin) CUBEPACK_WIDENED(cos) CUBEPACK_WIDENED(tanh) CUBEPACK_WIDENED(erf)
CUBEPACK_WIDENED(floor) CUBEPACK_WIDENED(ceil) CUBEPACK_WIDENED(isnan) CUBEPACK_WIDENED(isinf)
#undef CUBEPACK_WIDENED

#define CUBEPACK_WIDENED(function)                                                           \
    template <class Left, class Right,                                                       \
              cubepack::When<cubepack::is_real<Left> && cubepack::is_real<Right> &&          \
                             (cubepack::is_narrow<Left> || cubepack::is_narrow<Right>)> = 0> \
    CUBEPACK_INLINE auto function(const Left& a, const Right& b) { return function(Acc<Left>(a), Acc<Right>(b)); }
CUBEPACK_WIDENED(min) CUBEPACK_WIDENED(max)
#undef CUBEPACK_WIDENED

#endif
