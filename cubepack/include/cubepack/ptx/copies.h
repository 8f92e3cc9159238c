// cp.async. The runtime holds each copy until the wait that covers it.
#ifndef CUBEPACK_PTX_COPIES_H
#define CUBEPACK_PTX_COPIES_H

#include "cubepack/ptx/memory.h"

namespace cubepack::ptx {

CUBEPACK_PTX_APART void copy_async(Thread& t, u64 to, u64 from, u32 size, u32 bytes_read, u32 site) {
    const u64 both = to | (bytes_read ? from : 0);
    check_alignment(both, size, site);
    if (both % size) fail(t, "cp.async of %u bytes needs both addresses aligned to that", size);
    if (bytes_read > size) fail(t, "cp.async of %u bytes cannot read %u", size, bytes_read);
    enter_site(site);
    t.host->services->copy_async(t.host, pointer_to(to), pointer_to(from), size, bytes_read);
    leave_site();
}

inline void commit_copies(Thread& t, u32 site) {
    enter_site(site);
    t.host->services->commit_copies(t.host);
    leave_site();
}

inline void wait_for_copies(Thread& t, u32 groups_left, u32 site) {
    ++t.waits;
    enter_site(site);
    t.host->services->wait_for_copies(t.host, groups_left);
    leave_site();
}

}  // namespace cubepack::ptx

#endif
