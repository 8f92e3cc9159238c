// Modules and libraries, with their functions and global variables.
#include <algorithm>

#include "driver.h"

namespace {

enum FunctionAttribute {
    FUNCTION_MAX_THREADS = 0,
    STATIC_SHARED = 1,
    REGISTERS = 4,
    PTX_VERSION = 5,
    BINARY_VERSION = 6,
    MAX_DYNAMIC_SHARED = 8,
    SHARED_CARVEOUT = 9,
};

struct Module {
    int device;
    Cubin cubin;
    std::map<std::string, Handle> functions;
    std::map<std::string, uintptr_t> globals;  // allocated when first asked for
};
auto& modules = immortal<Registry<Module>>();

Result load_module(Handle* handle, const void* image, int device) {
    if (forked_after_start) return ERROR_NOT_INITIALIZED;
    Module module{device, {}, {}, {}};
    if (!parse_cubin(image, module.cubin) && recording) return ERROR_INVALID_IMAGE;
    Lock lock;
    for (const auto& kernel : module.cubin.kernels)
        module.functions[kernel.name] = functions.add({kernel, device, {}, current_context()});
    *handle = modules.add(std::move(module));
    return count(MODULE_LOADS), SUCCESS;
}

}  // namespace

// A warp gets registers 256 at a time, from one of the four equal parts of a multiprocessor.
unsigned recorder::threads_that_fit(const KernelImage& kernel) {
    const unsigned per_warp = (std::max(kernel.registers, 1u) * 32 + 255) / 256 * 256;
    return attribute(MAX_REGISTERS_PER_BLOCK) / 4 / per_warp * 4 * 32;
}

int recorder::function_attribute(const Function& function, int which) {
    if (auto set = function.attributes.find(which); set != function.attributes.end()) return set->second;
    switch (which) {
        case FUNCTION_MAX_THREADS: return std::min(function.image.max_threads, threads_that_fit(function.image));
        case STATIC_SHARED: return function.image.static_shared_bytes;
        case REGISTERS: return function.image.registers;
        case PTX_VERSION: return function.image.architecture;
        case BINARY_VERSION: return 10 * attribute(COMPUTE_MAJOR) + attribute(COMPUTE_MINOR);
        case MAX_DYNAMIC_SHARED:
            return attribute(MAX_SHARED_PER_BLOCK) - int(function.image.static_shared_bytes);
        case SHARED_CARVEOUT: return -1;
    }
    return 0;
}

EXPORT Result cuModuleLoadData(Handle* module, const void* image) {
    if (current_device() == NO_DEVICE) return ERROR_INVALID_CONTEXT;
    return load_module(module, image, current_device());
}

EXPORT Result cuModuleUnload(Handle handle) {
    Lock lock;
    if (Module* module = modules.find(handle)) {
        for (const auto& [name, function] : module->functions) functions.remove(function);
        for (const auto& [name, pointer] : module->globals) release(pointer);
    }
    return modules.remove(handle);
}

EXPORT Result cuModuleGetFunction(Handle* function, Handle handle, const char* name) {
    Lock lock;
    Module* module = modules.find(handle);
    if (!module) return ERROR_INVALID_HANDLE;
    if (!module->functions.count(name)) {
        // The do-nothing driver also takes images that it cannot read, such as PTX.
        if (recording || !module->cubin.kernels.empty()) return ERROR_NOT_FOUND;
        module->functions[name] = functions.add({{name, {}}, module->device, {}, current_context()});
    }
    return *function = module->functions[name], SUCCESS;
}

EXPORT Result cuModuleGetGlobal_v2(uintptr_t* pointer, size_t* size, Handle handle, const char* name) {
    Lock lock;
    Module* module = modules.find(handle);
    if (!module) return ERROR_INVALID_HANDLE;
    if (!module->cubin.globals.count(name)) return ERROR_NOT_FOUND;
    const std::string& initial = module->cubin.globals[name];
    uintptr_t& address = module->globals[name];
    if (!address) {
        if (Result failure = allocate(&address, initial.size(), DEVICE)) return failure;
        std::memcpy((void*)address, initial.data(), initial.size());
    }
    if (pointer) *pointer = address;
    if (size) *size = initial.size();
    return SUCCESS;
}

EXPORT Result cuFuncGetAttribute(int* value, int which, Handle handle) {
    Lock lock;
    const Function* function = functions.find(handle);
    if (!function) return ERROR_INVALID_HANDLE;
    return *value = function_attribute(*function, which), SUCCESS;
}

EXPORT Result cuFuncSetAttribute(Handle handle, int which, int value) {
    Lock lock;
    Function* function = functions.find(handle);
    if (!function) return ERROR_INVALID_HANDLE;
    if (which < MAX_DYNAMIC_SHARED) return ERROR_INVALID_VALUE;  // read-only
    const int room = attribute(MAX_SHARED_PER_BLOCK_OPTIN) - int(function->image.static_shared_bytes);
    if (which == MAX_DYNAMIC_SHARED && (value < 0 || value > room)) return ERROR_INVALID_VALUE;
    return function->attributes[which] = value, SUCCESS;
}

// Only a block's threads are counted, not its registers or shared memory.
EXPORT Result cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Handle handle, int threads, size_t) {
    if (current_device() == NO_DEVICE) return ERROR_INVALID_CONTEXT;
    Lock lock;
    if (!functions.find(handle)) return ERROR_INVALID_HANDLE;
    if (threads <= 0) return ERROR_INVALID_VALUE;
    return *blocks = std::min(32, attribute(MAX_THREADS_PER_MULTIPROCESSOR) / threads), SUCCESS;
}

EXPORT Result cuFuncGetParamInfo(Handle handle, size_t index, size_t* offset, size_t* size) {
    Lock lock;
    const Function* function = functions.find(handle);
    if (!function) return ERROR_INVALID_HANDLE;
    if (index >= function->image.parameters.size()) return ERROR_INVALID_VALUE;
    *offset = function->image.parameters[index].offset;
    if (size) *size = function->image.parameters[index].size;
    return SUCCESS;
}

// A library is a module that belongs to no context. Its loading options are ignored.
EXPORT Result cuLibraryLoadData(Handle* library, const void* image) {
    return load_module(library, image, NO_DEVICE);
}
EXPORT Result cuLibraryUnload(Handle library) { return cuModuleUnload(library); }
EXPORT Result cuKernelGetFunction(Handle* function, Handle kernel) { return *function = kernel, SUCCESS; }

EXPORT Result cuLibraryGetKernel(Handle* kernel, Handle library, const char* name) {
    return cuModuleGetFunction(kernel, library, name);
}

EXPORT Result cuKernelGetAttribute(int* value, int which, Handle kernel, int) {
    return cuFuncGetAttribute(value, which, kernel);
}
