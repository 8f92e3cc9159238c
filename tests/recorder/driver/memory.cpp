// Device memory is host memory that the kernel commits on first touch, so huge arrays cost nothing.
#include <sys/mman.h>
#include <unistd.h>

#include "driver.h"

namespace {

auto& allocations = immortal<std::map<uintptr_t, Allocation>>();

// Dropping whole pages zeroes them without committing them.
void zero_lazily(uintptr_t start, size_t size) {
    const uintptr_t page = sysconf(_SC_PAGESIZE), end = start + size;
    const uintptr_t first = (start + page - 1) / page * page, last = end / page * page;
    if (first < last && madvise((void*)first, last - first, MADV_DONTNEED) == 0) {
        std::memset((void*)start, 0, first - start);
        std::memset((void*)last, 0, end - last);
    } else {
        std::memset((void*)start, 0, size);
    }
}

}  // namespace

Result recorder::allocate(uintptr_t* pointer, size_t size, MemoryKind kind) {
    if (current_device() == NO_DEVICE) return ERROR_INVALID_CONTEXT;
    if (size == 0) return *pointer = 0, SUCCESS;
    if (size > DEVICE_BYTES) return ERROR_OUT_OF_MEMORY;
    void* base =
        mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (base == MAP_FAILED) return ERROR_OUT_OF_MEMORY;
    Lock lock;
    *pointer = uintptr_t(base);
    allocations[*pointer] = {*pointer, size, current_device(), kind};
    return count(ALLOCATIONS), SUCCESS;
}

Allocation recorder::allocation_at(uintptr_t pointer) {
    Lock lock;
    auto next = allocations.upper_bound(pointer);
    if (next != allocations.begin()) {
        const Allocation& before = (--next)->second;
        if (pointer - before.base < before.size) return before;
    }
    return {0, 0, NO_DEVICE, UNREGISTERED};
}

EXPORT Result cuMemAlloc_v2(uintptr_t* pointer, size_t size) {
    if (!size) return ERROR_INVALID_VALUE;
    if (Result failure = check_unsafe_call()) return failure;
    return allocate(pointer, size, DEVICE);
}

EXPORT Result cuMemGetInfo_v2(size_t* free, size_t* total) { return *free = *total = DEVICE_BYTES, SUCCESS; }

EXPORT Result cuMemFree_v2(uintptr_t pointer) {
    if (current_device() == NO_DEVICE) return ERROR_INVALID_CONTEXT;
    if (Result failure = check_unsafe_call()) return failure;
    return count(FREES), release(pointer);
}

Result recorder::release(uintptr_t pointer) {
    if (!pointer) return SUCCESS;
    Lock lock;
    auto found = allocations.find(pointer);
    if (found == allocations.end()) return ERROR_INVALID_VALUE;
    munmap((void*)pointer, found->second.size);
    allocations.erase(found);
    return SUCCESS;
}

EXPORT Result cuMemcpyAsync(uintptr_t to, uintptr_t from, size_t size, Handle) {
    std::memmove((void*)to, (void*)from, size);
    return count(COPIES), SUCCESS;
}

EXPORT Result cuMemcpy(uintptr_t to, uintptr_t from, size_t size) {
    return count(SYNCHRONIZATIONS), cuMemcpyAsync(to, from, size, 0);
}

EXPORT Result cuMemcpyHtoD_v2(uintptr_t to, uintptr_t from, size_t size) { return cuMemcpy(to, from, size); }
EXPORT Result cuMemcpyDtoH_v2(uintptr_t to, uintptr_t from, size_t size) { return cuMemcpy(to, from, size); }

// Only a single row is implemented.
Result recorder::check_memset(const Memset& memset) {
    const size_t unit = memset.element_bytes;
    if ((unit != 1 && unit != 2 && unit != 4) || memset.start % unit || !memset.width || !memset.height)
        return ERROR_INVALID_VALUE;
    if (memset.height > 1) return ERROR_NOT_SUPPORTED;
    const Allocation owner = allocation_at(memset.start);
    if (owner.kind == UNREGISTERED || memset.width > (owner.base + owner.size - memset.start) / unit)
        return ERROR_INVALID_VALUE;
    return SUCCESS;
}

Result recorder::run_memset(const Memset& memset) {
    if (Result failure = check_memset(memset)) return failure;
    const size_t unit = memset.element_bytes;
    if (!memset.value) return zero_lazily(memset.start, memset.width * unit), SUCCESS;
    for (size_t i = 0; i < memset.width; ++i) std::memcpy((char*)memset.start + i * unit, &memset.value, unit);
    return SUCCESS;
}

// A captured one takes effect only when its graph is replayed.
EXPORT Result cuMemsetD8Async(uintptr_t pointer, unsigned char value, size_t size, Handle stream) {
    if (!size) return SUCCESS;
    const Memset memset{pointer, 0, value, 1, size, 1};
    Lock lock;
    Graph* capture = graphs.find(capture_graph(stream));
    if (!capture) return run_memset(memset);
    if (Result failure = check_memset(memset)) return failure;
    return capture->nodes.push_back({memset}), SUCCESS;
}

EXPORT Result cuMemsetD8_v2(uintptr_t pointer, unsigned char value, size_t size) {
    return cuMemsetD8Async(pointer, value, size, 0);
}

EXPORT Result cuPointerGetAttribute(void* value, int which, uintptr_t pointer) {
    enum { CONTEXT = 1, MEMORY_TYPE = 2, DEVICE_POINTER = 3, IS_MANAGED = 8, DEVICE_ORDINAL = 9 };
    const Allocation owner = allocation_at(pointer);
    if (owner.kind == UNREGISTERED) return ERROR_INVALID_VALUE;
    switch (which) {
        case CONTEXT: return *(Handle*)value = context_of(owner.device), SUCCESS;
        case MEMORY_TYPE: return *(unsigned*)value = owner.kind == PINNED ? PINNED : DEVICE, SUCCESS;
        case DEVICE_POINTER: return *(uintptr_t*)value = pointer, SUCCESS;
        case IS_MANAGED: return *(unsigned*)value = owner.kind == MANAGED, SUCCESS;
        case DEVICE_ORDINAL: return *(int*)value = owner.device, SUCCESS;
    }
    return ERROR_NOT_SUPPORTED;
}

// Unlike that one, it answers zeros for an address that it does not know.
EXPORT Result cuPointerGetAttributes(unsigned count, const int* which, void** values, uintptr_t pointer) {
    enum { CONTEXT = 1, DEVICE_POINTER = 3 };
    const bool known = allocation_at(pointer).kind != UNREGISTERED;
    for (unsigned i = 0; i < count; ++i) {
        if (!known)
            std::memset(values[i], 0, which[i] == CONTEXT || which[i] == DEVICE_POINTER ? 8 : 4);
        else if (Result failure = cuPointerGetAttribute(values[i], which[i], pointer))
            return failure;
    }
    return SUCCESS;
}
