// One primary context per device, and a stack of current contexts per thread, empty in a new thread.
#include "driver.h"

namespace {

constexpr Handle FIRST_CONTEXT = 0x1000;
constexpr int MAX_CONTEXT_DEPTH = 64;

struct ContextStack {
    int depth;
    Handle entries[MAX_CONTEXT_DEPTH];
    Handle top() const { return depth ? entries[depth - 1] : 0; }
};
thread_local ContextStack context_stack;

int device_of(Handle context) {
    return context - FIRST_CONTEXT < Handle(device_count) ? int(context - FIRST_CONTEXT) : NO_DEVICE;
}

}  // namespace

Handle recorder::context_of(int device) { return FIRST_CONTEXT + device; }
int recorder::current_device() { return device_of(context_stack.top()); }

EXPORT Result cuDevicePrimaryCtxRetain(Handle* context, int device) {
    if (!is_device(device)) return ERROR_INVALID_DEVICE;
    return *context = context_of(device), SUCCESS;
}

EXPORT Result cuDevicePrimaryCtxRelease_v2(int device) {
    return is_device(device) ? SUCCESS : ERROR_INVALID_DEVICE;
}
EXPORT Result cuDevicePrimaryCtxRelease(int device) { return cuDevicePrimaryCtxRelease_v2(device); }
EXPORT Result cuCtxGetCurrent(Handle* context) { return *context = context_stack.top(), SUCCESS; }

EXPORT Result cuCtxPushCurrent_v2(Handle context) {
    if (device_of(context) == NO_DEVICE) return ERROR_INVALID_CONTEXT;
    if (context_stack.depth == MAX_CONTEXT_DEPTH) return ERROR_OUT_OF_MEMORY;
    context_stack.entries[context_stack.depth++] = context;
    return SUCCESS;
}

EXPORT Result cuCtxPopCurrent_v2(Handle* context) {
    if (!context_stack.depth) return ERROR_INVALID_CONTEXT;
    if (context) *context = context_stack.top();
    --context_stack.depth;
    return SUCCESS;
}

EXPORT Result cuCtxSetCurrent(Handle context) {
    if (context && device_of(context) == NO_DEVICE) return ERROR_INVALID_CONTEXT;
    if (context_stack.depth) --context_stack.depth;
    return context ? cuCtxPushCurrent_v2(context) : SUCCESS;
}

EXPORT Result cuCtxGetDevice(int* device) {
    *device = current_device();
    return *device == NO_DEVICE ? ERROR_INVALID_CONTEXT : SUCCESS;
}

EXPORT Result cuCtxSynchronize() {
    if (current_device() == NO_DEVICE) return ERROR_INVALID_CONTEXT;
    return count(SYNCHRONIZATIONS), SUCCESS;
}

EXPORT Result cuCtxGetStreamPriorityRange(int* least, int* greatest) {
    return *least = 0, *greatest = -5, SUCCESS;
}

// Triton links against these.
EXPORT Result cuCtxGetLimit() { return ERROR_NOT_SUPPORTED; }
EXPORT Result cuCtxSetLimit() { return ERROR_NOT_SUPPORTED; }
EXPORT Result cuFuncSetCacheConfig() { return SUCCESS; }
