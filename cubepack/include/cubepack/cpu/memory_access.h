// Loads and stores with cache hints.
#ifndef CUBEPACK_CPU_MEMORY_ACCESS_H
#define CUBEPACK_CPU_MEMORY_ACCESS_H

#include "cubepack/cpu/qualifiers.h"

template <class T> __forceinline__ T __ldg(const T* address) { return *address; }
template <class T> __forceinline__ T __ldca(const T* address) { return *address; }
template <class T> __forceinline__ T __ldcs(const T* address) { return *address; }
template <class T> __forceinline__ T __ldlu(const T* address) { return *address; }

// These two are used to see other blocks' writes, so they must load every time.
template <class T> __forceinline__ T __ldcg(const T* address) {
    asm volatile("" : : : "memory");
    return *address;
}
template <class T> __forceinline__ T __ldcv(const T* address) { return __ldcg(address); }

template <class T, class Value> __forceinline__ void __stwb(T* address, Value value) { *address = value; }
template <class T, class Value> __forceinline__ void __stcg(T* address, Value value) { *address = value; }
template <class T, class Value> __forceinline__ void __stcs(T* address, Value value) { *address = value; }
template <class T, class Value> __forceinline__ void __stwt(T* address, Value value) { *address = value; }

#endif
