// What an array parameter with a TensorMap is in a kernel's body. It follows tensor.h.
#ifndef CUBEPACK_MAPPED_TENSOR_H
#define CUBEPACK_MAPPED_TENSOR_H

// As <cuda.h> names it, so a body may include that or not.
typedef struct CUtensorMap_st CUtensorMap;

namespace cubepack {

struct alignas(64) MapBytes { unsigned long long opaque[16]; };

template <class Base> class Mapped : public Base {
  public:
    CUBEPACK_INLINE Mapped() : bytes(nullptr) {}
    CUBEPACK_INLINE Mapped(const Base& tensor, const MapBytes* bytes) : Base(tensor), bytes(bytes) {}

    // Null if the array was left out.
    CUBEPACK_INLINE const CUtensorMap* map() const { return reinterpret_cast<const CUtensorMap*>(bytes); }

  private:
    const MapBytes* bytes;
};

}  // namespace cubepack

#endif
