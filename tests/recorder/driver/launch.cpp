// Checks a launch as the real driver does, and cuts its parameters by the compiled kernel's own layout.
#include <algorithm>

#include "driver.h"

namespace {

struct LaunchAttribute {
    enum { COOPERATIVE = 2, CLUSTER_DIMENSION = 4, PROGRAMMATIC_STREAM_SERIALIZATION = 6 };
    int id;
    alignas(8) unsigned value[16];
};

struct LaunchConfig {
    Dim3 grid, block;
    unsigned shared_bytes;
    Handle stream;
    const LaunchAttribute* attributes;
    unsigned attribute_count;
};

std::atomic<int> injected_failure;

uint64_t volume(const Dim3& extents) { return uint64_t(extents[0]) * extents[1] * extents[2]; }

void apply_attribute(Launch& launch, int id, const unsigned* value) {
    if (id == LaunchAttribute::COOPERATIVE) launch.cooperative = value[0];
    if (id == LaunchAttribute::CLUSTER_DIMENSION) launch.cluster = {value[0], value[1], value[2]};
    if (id == LaunchAttribute::PROGRAMMATIC_STREAM_SERIALIZATION) launch.programmatic = value[0];
}

Result check_geometry(const Launch& launch, const Function& function) {
    enum { MAX_DYNAMIC_SHARED = 8 };
    for (int axis = 0; axis < 3; ++axis) {
        if (!launch.grid[axis] || launch.grid[axis] > unsigned(attribute(MAX_GRID_DIM_X + axis)))
            return ERROR_INVALID_VALUE;
        if (!launch.block[axis] || launch.block[axis] > unsigned(attribute(MAX_BLOCK_DIM_X + axis)))
            return ERROR_INVALID_VALUE;
    }
    const uint64_t threads = volume(launch.block);
    if (threads > unsigned(attribute(MAX_THREADS_PER_BLOCK)) || threads > function.image.max_threads)
        return ERROR_INVALID_VALUE;
    if (threads > threads_that_fit(function.image)) return ERROR_LAUNCH_OUT_OF_RESOURCES;
    if (int64_t(launch.shared_bytes) > function_attribute(function, MAX_DYNAMIC_SHARED))
        return ERROR_INVALID_VALUE;
    return SUCCESS;
}

Result check_cluster(const Launch& launch, const Function& function) {
    enum { NON_PORTABLE_CLUSTER_ALLOWED = 14 };
    if (launch.cluster == Dim3{}) return SUCCESS;
    if (!attribute(CLUSTER_LAUNCH)) return ERROR_NOT_SUPPORTED;
    for (int axis = 0; axis < 3; ++axis)
        if (!launch.cluster[axis] || launch.grid[axis] % launch.cluster[axis])
            return ERROR_INVALID_CLUSTER_SIZE;
    const unsigned limit = function_attribute(function, NON_PORTABLE_CLUSTER_ALLOWED) ? 16 : 8;
    return volume(launch.cluster) > limit ? ERROR_INVALID_CLUSTER_SIZE : SUCCESS;
}

Result check_cooperative(const Launch& launch) {
    if (!launch.cooperative) return SUCCESS;
    if (!attribute(COOPERATIVE_LAUNCH)) return ERROR_NOT_SUPPORTED;
    const uint64_t resident =
        std::min<uint64_t>(32, attribute(MAX_THREADS_PER_MULTIPROCESSOR) / volume(launch.block));
    return volume(launch.grid) > resident * attribute(MULTIPROCESSOR_COUNT)
               ? ERROR_COOPERATIVE_LAUNCH_TOO_LARGE
               : SUCCESS;
}

Result copy_arguments(Launch& launch, void** params, void** extra) {
    enum { END, BUFFER_POINTER, BUFFER_SIZE };
    const auto& layout = launch.kernel.parameters;
    if (params && extra) return ERROR_INVALID_VALUE;
    const char* buffer = nullptr;
    size_t buffer_size = 0;
    for (; extra && uintptr_t(extra[0]) != END; extra += 2) {
        if (uintptr_t(extra[0]) == BUFFER_POINTER) buffer = (const char*)extra[1];
        if (uintptr_t(extra[0]) == BUFFER_SIZE) buffer_size = *(size_t*)extra[1];
    }
    if (!params && !layout.empty()) {
        if (!buffer) return ERROR_INVALID_VALUE;
        if (buffer_size != layout.back().offset + layout.back().size) return ERROR_LAUNCH_OUT_OF_RESOURCES;
    }
    launch.args.clear();
    for (size_t i = 0; i < layout.size(); ++i)
        launch.args.emplace_back(params ? (const char*)params[i] : buffer + layout[i].offset, layout[i].size);
    return SUCCESS;
}

Result submit(Launch launch, Handle function, Handle stream, void** params, void** extra) {
    if (Result failure = take_injected_failure()) return failure;
    if (forked_after_start) return ERROR_NOT_INITIALIZED;
    if (current_device() == NO_DEVICE) return ERROR_INVALID_CONTEXT;
    Lock lock;
    if (Result failure = prepare_launch(launch, function, params, extra)) return failure;
    if (launch.device != current_device() || launch.device != stream_device(stream))
        return ERROR_INVALID_HANDLE;
    launch.context = stream_context(stream);
    Graph* capture = graphs.find(capture_graph(stream));
    if (capture) capture->nodes.push_back({launch});
    log_launch(launch, stream, capture ? "captured" : "direct");
    return count(LAUNCHES), SUCCESS;
}

}  // namespace

Result recorder::take_injected_failure() { return Result(injected_failure.exchange(SUCCESS)); }

Result recorder::prepare_launch(Launch& launch, Handle handle, void** params, void** extra) {
    const Function* function = functions.find(handle);
    if (!function) return ERROR_INVALID_HANDLE;
    if (function->device != NO_DEVICE && underlying_context(function->context) != underlying_context(current_context()))
        return ERROR_INVALID_HANDLE;
    launch.context = current_context();  // which a graph's node keeps, whatever stream it is replayed on
    launch.kernel = function->image;
    launch.device = function->device == NO_DEVICE ? current_device() : function->device;
    if (Result failure = check_geometry(launch, *function)) return failure;
    if (Result failure = check_cluster(launch, *function)) return failure;
    if (Result failure = check_cooperative(launch)) return failure;
    return copy_arguments(launch, params, extra);
}

EXPORT void recorder_fail_next_launch(int code) { injected_failure = code; }

EXPORT Result cuLaunchKernel(Handle function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                             unsigned bz, unsigned shared_bytes, Handle stream, void** params, void** extra) {
    if (!recording) return count(LAUNCHES), SUCCESS;
    return submit({{gx, gy, gz}, {bx, by, bz}, shared_bytes}, function, stream, params, extra);
}

EXPORT Result cuLaunchCooperativeKernel(Handle function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                                        unsigned by, unsigned bz, unsigned shared_bytes, Handle stream,
                                        void** params) {
    if (!recording) return count(LAUNCHES), SUCCESS;
    return submit({{gx, gy, gz}, {bx, by, bz}, shared_bytes, {}, true}, function, stream, params, nullptr);
}

EXPORT Result cuLaunchKernelEx(const void* raw_config, Handle function, void** params, void** extra) {
    if (!recording) return count(LAUNCHES), SUCCESS;
    const auto& config = *(const LaunchConfig*)raw_config;
    Launch launch{config.grid, config.block, config.shared_bytes};
    for (unsigned i = 0; i < config.attribute_count; ++i)
        apply_attribute(launch, config.attributes[i].id, config.attributes[i].value);
    return submit(std::move(launch), function, config.stream, params, extra);
}
