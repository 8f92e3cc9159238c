// For NVRTC: what source calls to tell the sanitizer more. The translator supplies these, in system.h.
#ifndef CUBEPACK_PTX_SANITIZED_SOURCE_H
#define CUBEPACK_PTX_SANITIZED_SOURCE_H

#define CUBEPACK_SANITIZED 1

extern "C" {
__device__ void cubepack_note_return();
__device__ void cubepack_declare_shared(const char* name, const void* start, size_t size, size_t item_size);
__device__ void cubepack_bad_index(int binding, const char* shared_name, int rank, const long long* index,
                                   const long long* shape);
}

#endif
