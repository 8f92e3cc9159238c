// For NVRTC: the walks that were planned for the CPU, with a thread for each element as on a GPU.
#ifndef CUBEPACK_PTX_LOOPS_H
#define CUBEPACK_PTX_LOOPS_H

namespace cubepack {

template <int Rank, bool Dense = false, class Body, class Space, class... Operands>
CUBEPACK_INLINE void for_each_in_rows(Blocks blocks, Body body, Space space, Operands... operands) {
    const auto element = [&](Index place, const Index* position) {
        run_lanes<1>(body, space.index(position, place), operands.template lanes<1>(operands.at(position))...);
    };
    for_each_position<Rank>(blocks, element, space);
}

template <int Rank, class Body, class Space, class... Operands>
CUBEPACK_INLINE void for_each_patch(Blocks blocks, Body body, Space space, Operands... operands) {
    for_each_in_rows<Rank>(blocks, body, space, operands...);
}

}  // namespace cubepack

#endif
