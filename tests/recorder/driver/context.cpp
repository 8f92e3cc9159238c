// A primary context for each device, green and regular ones on request, and a stack of current contexts for each thread,
// which starts empty.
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

struct CreatedContext {
    int device;
    bool green;  // it shares the modules of the device's primary context; a regular one has its own
};
auto& created_contexts = immortal<Registry<CreatedContext>>();

// A green context has two handles: this one, which cannot be made current, and its CUcontext.
constexpr Handle GREEN_BIT = 1;

int device_of(Handle context) {
    if (context - FIRST_CONTEXT < Handle(device_count)) return int(context - FIRST_CONTEXT);
    if (!context) return NO_DEVICE;
    Lock lock;
    const CreatedContext* created = created_contexts.find(context);
    return created ? created->device : NO_DEVICE;
}

}  // namespace

Handle recorder::context_of(int device) { return FIRST_CONTEXT + device; }
Handle recorder::current_context() { return context_stack.top(); }

Handle recorder::underlying_context(Handle context) {
    if (context - FIRST_CONTEXT < Handle(device_count)) return context;
    Lock lock;
    const CreatedContext* created = created_contexts.find(context);
    return !created ? 0 : created->green ? context_of(created->device) : context;
}

Handle recorder::green_context_of(Handle context) {
    return underlying_context(context) == context ? 0 : context | GREEN_BIT;
}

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

EXPORT Result cuCtxCreate_v2(Handle* context, unsigned, int device) {
    if (!is_device(device)) return ERROR_INVALID_DEVICE;
    Lock lock;
    return cuCtxPushCurrent_v2(*context = created_contexts.add({device, false}));
}

// Its share of the device is ignored.
EXPORT Result cuGreenCtxCreate(Handle* green, const void*, int device, unsigned) {
    if (!is_device(device)) return ERROR_INVALID_DEVICE;
    Lock lock;
    return *green = created_contexts.add({device, true}) | GREEN_BIT, SUCCESS;
}

EXPORT Result cuCtxFromGreenCtx(Handle* context, Handle green) {
    if (!(green & GREEN_BIT) || device_of(green ^ GREEN_BIT) == NO_DEVICE) return ERROR_INVALID_CONTEXT;
    return *context = green ^ GREEN_BIT, SUCCESS;
}

EXPORT Result cuGreenCtxDestroy(Handle green) {
    Lock lock;
    return created_contexts.remove(green ^ GREEN_BIT) ? ERROR_INVALID_CONTEXT : SUCCESS;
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
