// The members of the Im2col layout. Both functions give -1 where the tap lands on no pixel.

__device__ Index to_source_pos(Index place, Index tap) const {
    Index offset = 0;
#pragma unroll
    for (int d = places.size - 1; d >= 0; --d) {
        const auto [outer_place, place_here] = places[d].divmod(place);
        const auto [outer_tap, tap_here] = taps[d].divmod(tap);
        const Index shift = Index(tap_here) * dilation[d] - padding[d];
        Index at;
        if constexpr (transposed) {
            if (Index(place_here) < shift) return -1;
            const auto [strides, between] = stride[d].divmod(Index(place_here) - shift);
            if (between) return -1;
            at = Index(strides);
        } else {
            at = Index(place_here) * Index(stride[d].divisor) + shift;
        }
        if (at < 0 || at >= extents[d]) return -1;
        offset += at * steps[d + 1];
        place = Index(outer_place), tap = Index(outer_tap);
    }
    return offset + place * steps[0];
}

__device__ Index to_source_pos(Index p) const { return to_source_pos(p / volume, p % volume); }
