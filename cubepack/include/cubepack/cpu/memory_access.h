// Loads and stores with cache hints.
#ifndef CUBEPACK_CPU_MEMORY_ACCESS_H
#define CUBEPACK_CPU_MEMORY_ACCESS_H

#include "cubepack/cpu/qualifiers.h"

template <class Ty> __forceinline__ Ty __ldg(const Ty* address) { return *address; }
template <class Ty> __forceinline__ Ty __ldca(const Ty* address) { return *address; }
template <class Ty> __forceinline__ Ty __ldcs(const Ty* address) { return *address; }
template <class Ty> __forceinline__ Ty __ldlu(const Ty* address) { return *address; }

// These two are used to see other blocks' writes, so they must load every time.
template <class Ty> __forceinline__ Ty __ldcg(const Ty* address) {
    asm volatile("" : : : "memory");
    return *address;
}
template <class Ty> __forceinline__ Ty __ldcv(const Ty* address) { return __ldcg(address); }

template <class Ty, class Value> __forceinline__ void __stwb(Ty* address, Value value) { *address = value; }
template <class Ty, class Value> __forceinline__ void __stcg(Ty* address, Value value) { *address = value; }
template <class Ty, class Value> __forceinline__ void __stcs(Ty* address, Value value) { *address = value; }
template <class Ty, class Value> __forceinline__ void __stwt(Ty* address, Value value) { *address = value; }

#endif
