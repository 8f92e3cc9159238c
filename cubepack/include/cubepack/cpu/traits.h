// The little of <type_traits> and <bit> that the built-ins need.
#ifndef CUBEPACK_CPU_TRAITS_H
#define CUBEPACK_CPU_TRAITS_H

#include "cubepack/cpu/qualifiers.h"

namespace cubepack::cpu {

template <class First, class Second> constexpr bool same = false;
template <class First> constexpr bool same<First, First> = true;
template <class Ty, class... Choices> constexpr bool one_of = (same<Ty, Choices> || ...);
template <class Ty> constexpr bool is_integer =
    one_of<Ty, bool, char, signed char, unsigned char, short, unsigned short, int, unsigned, long,
           unsigned long, long long, unsigned long long>;

template <bool> struct Enable {};
template <> struct Enable<true> { using type = int; };
template <bool condition> using If = typename Enable<condition>::type;

template <class To, class From> __forceinline__ To bit_cast(From from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    __builtin_memcpy(static_cast<void*>(&to), &from, sizeof to);
    return to;
}

}  // namespace cubepack::cpu

#if !defined(__clang__) && __GNUC__ < 11
#define __builtin_bit_cast(To, from) cubepack::cpu::bit_cast<To>(from)
#endif

#endif
