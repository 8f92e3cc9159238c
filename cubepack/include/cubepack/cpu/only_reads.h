// Has the optimizer say which of a raw kernel's pointers it only reads, although they are not to const.
//
// A function that never runs gives the kernel fresh memory for each. If the optimizer knows afterwards that any one
// byte of that memory is as it was, it has proved that the kernel neither writes there nor keeps the pointer.
// It then leaves the symbol cubepack_only_reads_<entry>_<position>, which backends/cpu/raw.py looks for.
#ifndef CUBEPACK_CPU_ONLY_READS_H
#define CUBEPACK_CPU_ONLY_READS_H

#include "cubepack/cpu/export.h"

namespace cubepack::cpu {

template <class Ty> struct Trial {
    void* passed;
    __forceinline__ Trial(void* bytes, unsigned long) : passed(bytes) {}
    static __forceinline__ Parameter<Ty> unpack(void* bytes) { return Parameter<Ty>(bytes); }
    __forceinline__ bool is_unchanged(unsigned long) const { return false; }
};

template <class Ty> struct Trial<Ty*> {
    unsigned char *passed, before;
    __forceinline__ Trial(void* bytes, unsigned long at)
        : passed((unsigned char*)__builtin_malloc((unsigned long)bytes)), before(*(unsigned char*)bytes) {
        passed[at] = before;
    }
    static __forceinline__ Ty* unpack(void* memory) { return (Ty*)memory; }
    __forceinline__ bool is_unchanged(unsigned long at) const {
        bool same = passed[at] == before;
        return __builtin_constant_p(same) && same;
    }
};

template <class Ty> __forceinline__ Ty* value_of(Ty* pointer) { return pointer; }
template <class> using Untyped = void*;

// It must learn nothing from its one caller, such as that a pointer is not null, or a write might be dropped.
template <auto kernel, class... Params> [[gnu::noinline, gnu::noclone, gnu::used]] static void try_kernel(
    Untyped<Params>... passed) {
    kernel(value_of(Trial<Params>::unpack(passed))...);
}

template <unsigned entry, unsigned position> __forceinline__ void note_if(bool only_reads) {
    if (only_reads) asm volatile(".set cubepack_only_reads_%c0_%c1, 1" : : "i"(entry), "i"(position));
}

template <unsigned entry, auto kernel, unsigned... position, class... Params>
__forceinline__ void try_with(Positions<position...>, unsigned long at, Trial<Params>... trials) {
    try_kernel<kernel, Params...>(trials.passed...);
    const bool unchanged[] = {trials.is_unchanged(at)..., false};
    (note_if<entry, position>(unchanged[position]), ...);
}

template <unsigned entry, auto kernel, unsigned... position, class... Params>
__forceinline__ void find_reads(Positions<position...> order, void** bytes, unsigned long at, void (*)(Params...)) {
    try_with<entry, kernel>(order, at, Trial<Params>(bytes[position], at)...);
}

template <class Ty> constexpr int may_be_written = 0;
template <class Ty> constexpr int may_be_written<Ty*> = 1;
template <class Ty> constexpr int may_be_written<const Ty*> = 0;

// A kernel with hundreds of parameters would only slow the compiler.
template <unsigned entry, auto kernel, class... Params>
__forceinline__ void find_reads(void** bytes, unsigned long at, void (*function)(Params...)) {
    if constexpr (sizeof...(Params) <= 128)
        if constexpr ((may_be_written<Params> + ... + 0) > 0)
            find_reads<entry, kernel>(typename CountUp<sizeof...(Params)>::type(), bytes, at, function);
}

}  // namespace cubepack::cpu

#define CUBEPACK_FIND_READS(entry, ...)                                                          \
    [[gnu::used]] static void cubepack_trial_##entry(void** cubepack_bytes, unsigned long cubepack_at) { \
        ::cubepack::cpu::find_reads<entry, (__VA_ARGS__)>(cubepack_bytes, cubepack_at, __VA_ARGS__);     \
    }

#endif
