// How translated code reaches the sanitizer. It knows an instruction by its site's number, and not by an address.
#ifndef CUBEPACK_PTX_CHECKS_H
#define CUBEPACK_PTX_CHECKS_H

#include <stdio.h>

#include "cubepack/cpu/sanitizer_abi.h"
#include "cubepack/ptx/words.h"

namespace cubepack::ptx {

constexpr bool checked = CUBEPACK_PTX_CHECKED;

using sanitizer::Atomic;

extern "C" {
CUBEPACK_PTX_VISIBLE const sanitizer::Hooks* cubepack_hooks;
}

CUBEPACK_PTX_INLINE const void* caller_at(u32 site) { return reinterpret_cast<const void*>(4 * (site + 1ull)); }

CUBEPACK_PTX_INLINE void enter_site(u32 site) {
    if constexpr (checked) cubepack_hooks->enter_function(caller_at(site));
}

CUBEPACK_PTX_INLINE void leave_site() {
    if constexpr (checked) cubepack_hooks->leave_function();
}

CUBEPACK_PTX_APART void report_misaligned(u64 address, u32 alignment, u32 site) {
    char text[96];
    snprintf(text, sizeof text, "misaligned access: its address is %u past a multiple of %u", u32(address % alignment),
             alignment);
    cubepack_hooks->refuse("misaligned", text, caller_at(site));
}

CUBEPACK_PTX_INLINE void check_alignment(u64 address, u32 alignment, u32 site) {
    if constexpr (checked)
        if (address & (alignment - 1)) report_misaligned(address, alignment, site);
}

}  // namespace cubepack::ptx

#endif
