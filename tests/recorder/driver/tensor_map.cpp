// Tensor maps, with the rules that cuda.h gives for compute capability 9.0. The encoding keeps the arguments
// as they came, for tensor_maps.py to read back.
#include "driver.h"

namespace {

struct EncodedMap {
    uint64_t address, flags, extents[5], strides[4];
    uint16_t box[5];
    uint8_t steps[5], type, rank, interleave, swizzle, l2_promotion, fill, device;
    uint8_t unused[18];
};
static_assert(sizeof(EncodedMap) == 128);

constexpr unsigned MAP_ITEM_BYTES[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};  // the packed types come with 10.0
constexpr unsigned FIRST_FLOAT_TYPE = 6, INTERLEAVE_32B = 2, SWIZZLE_32B = 1;
constexpr uint64_t WIDE_WINDOW = 1 << 21;

unsigned map_alignment(unsigned interleave) { return interleave == INTERLEAVE_32B ? 32 : 16; }

}  // namespace

EXPORT Result cuTensorMapEncodeTiled(EncodedMap* map, unsigned type, unsigned rank, uint64_t address,
                                     const uint64_t* extents, const uint64_t* strides, const uint32_t* box,
                                     const uint32_t* steps, unsigned interleave, unsigned swizzle,
                                     unsigned l2_promotion, unsigned fill) {
    const int device = current_device();
    if (device == NO_DEVICE) return ERROR_INVALID_CONTEXT;
    if (attribute(COMPUTE_MAJOR) < 9) return ERROR_NOT_SUPPORTED;
    const unsigned alignment = map_alignment(interleave);
    if (!map || uintptr_t(map) % 64 || address % alignment) return ERROR_INVALID_VALUE;
    if (type >= std::size(MAP_ITEM_BYTES) || interleave > 2 || swizzle > 3 || l2_promotion > 3 || fill > 1)
        return ERROR_INVALID_VALUE;
    if (rank < (interleave ? 3 : 1) || rank > 5 || !extents || !box || !steps || (rank > 1 && !strides))
        return ERROR_INVALID_VALUE;
    const uint64_t row_bytes = uint64_t(box[0]) * MAP_ITEM_BYTES[type];
    if (!interleave && (row_bytes % 16 || (swizzle && row_bytes > 16u << swizzle))) return ERROR_INVALID_VALUE;
    if (interleave == INTERLEAVE_32B && swizzle != SWIZZLE_32B) return ERROR_INVALID_VALUE;
    if (fill && type < FIRST_FLOAT_TYPE) return ERROR_INVALID_VALUE;

    EncodedMap encoded{address};
    if (attribute(COMPUTE_MAJOR) >= 10) encoded.flags = WIDE_WINDOW;  // whatever the size, as before CUDA 13.2
    unsigned __int128 covered = MAP_ITEM_BYTES[type];
    for (unsigned d = 0; d < rank; ++d) {
        if (extents[d] - 1 >= uint64_t(1) << 32 || box[d] - 1 >= 256 || steps[d] - 1 >= 8) return ERROR_INVALID_VALUE;
        if (d) {
            if (strides[d - 1] % alignment || strides[d - 1] >> 40 || strides[d - 1] < covered)
                return ERROR_INVALID_VALUE;
            covered = encoded.strides[d - 1] = strides[d - 1];
        }
        covered *= extents[d];
        encoded.extents[d] = extents[d], encoded.box[d] = box[d], encoded.steps[d] = steps[d];
    }
    encoded.type = type, encoded.rank = rank, encoded.interleave = interleave, encoded.swizzle = swizzle;
    encoded.l2_promotion = l2_promotion, encoded.fill = fill, encoded.device = device;
    *map = encoded;
    count(MAP_ENCODINGS);
    return SUCCESS;
}

EXPORT Result cuTensorMapReplaceAddress(EncodedMap* map, uint64_t address) {
    const int device = current_device();
    if (device == NO_DEVICE) return ERROR_INVALID_CONTEXT;
    if (!map || uintptr_t(map) % 64 || !map->rank || address % map_alignment(map->interleave))
        return ERROR_INVALID_VALUE;
    map->address = address, map->device = device;
    count(MAP_MOVES);
    return SUCCESS;
}
