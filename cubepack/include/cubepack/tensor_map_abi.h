// What the 128 bytes of a CUtensorMap hold on the CPU: the arguments of cuTensorMapEncodeTiled, already checked.
//
// The host writes them and compiled code reads them, so a field never moves. New ones take the spare bytes.
#ifndef CUBEPACK_TENSOR_MAP_ABI_H
#define CUBEPACK_TENSOR_MAP_ABI_H

namespace cubepack::cpu {

// Numbered as CUtensorMapDataType is. Other types of one or two bytes travel as u8 and u16.
enum class MapType : unsigned char { u8, u16, u32, i32, u64, i64, f16, f32, f64, bf16, f32_ftz, tf32, tf32_ftz };

// Tells these bytes from a map that a CUDA driver encoded, and from memory that holds none.
constexpr unsigned long long tensor_map_tag = 0x3170616d65627563;  // "cubemap1"

// Dimensions come innermost first, as an instruction's coordinates do. Those past the rank hold zeros.
struct TensorMap {
    unsigned long long tag;
    unsigned long long address;
    unsigned long long extents[5];
    unsigned long long strides[5];  // in bytes; the first is the size of an element
    unsigned short box[5];
    unsigned char steps[5];
    unsigned char rank;
    MapType type;
    unsigned char interleave, swizzle;  // in bytes, or 0
    bool nan_fill;
    bool read_only;  // the array is an `In` or cannot be written, so a store through the map is a fault
    unsigned char l2_promotion;  // numbered as CUtensorMapL2promotion is
    unsigned char spare[10];
};

static_assert(sizeof(TensorMap) == 128);

}  // namespace cubepack::cpu

#endif
