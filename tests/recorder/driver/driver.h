// What the parts of the recording driver share. The ABI is spelled out here so that building needs no
// toolkit.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <variant>
#include <vector>

#define EXPORT extern "C" __attribute__((visibility("default")))

namespace recorder {

#define RECORDER_RESULTS(X)                    \
    X(SUCCESS, 0)                              \
    X(ERROR_INVALID_VALUE, 1)                  \
    X(ERROR_OUT_OF_MEMORY, 2)                  \
    X(ERROR_NOT_INITIALIZED, 3)                \
    X(ERROR_INVALID_DEVICE, 101)               \
    X(ERROR_INVALID_IMAGE, 200)                \
    X(ERROR_INVALID_CONTEXT, 201)              \
    X(ERROR_INVALID_HANDLE, 400)               \
    X(ERROR_ILLEGAL_STATE, 401)                \
    X(ERROR_NOT_FOUND, 500)                    \
    X(ERROR_ILLEGAL_ADDRESS, 700)              \
    X(ERROR_NOT_READY, 600)                    \
    X(ERROR_LAUNCH_OUT_OF_RESOURCES, 701)      \
    X(ERROR_LAUNCH_FAILED, 719)                \
    X(ERROR_COOPERATIVE_LAUNCH_TOO_LARGE, 720) \
    X(ERROR_NOT_SUPPORTED, 801)                \
    X(ERROR_STREAM_CAPTURE_UNSUPPORTED, 900)   \
    X(ERROR_STREAM_CAPTURE_INVALIDATED, 901)   \
    X(ERROR_STREAM_CAPTURE_ISOLATION, 905)     \
    X(ERROR_INVALID_CLUSTER_SIZE, 912)         \
    X(ERROR_UNKNOWN, 999)

enum Result : int {
#define X(name, code) name = code,
    RECORDER_RESULTS(X)
#undef X
};

// The CUdevice_attribute values that the driver itself consults.
enum Attribute {
    MAX_THREADS_PER_BLOCK = 1,
    MAX_BLOCK_DIM_X = 2,
    MAX_GRID_DIM_X = 5,
    MAX_SHARED_PER_BLOCK = 8,
    MAX_REGISTERS_PER_BLOCK = 12,
    MULTIPROCESSOR_COUNT = 16,
    MAX_THREADS_PER_MULTIPROCESSOR = 39,
    COMPUTE_MAJOR = 75,
    COMPUTE_MINOR = 76,
    COOPERATIVE_LAUNCH = 95,
    MAX_SHARED_PER_BLOCK_OPTIN = 97,
    CLUSTER_LAUNCH = 120,
};

// In the order of the fields of Counters in records.py.
enum Counter {
    LAUNCHES,
    GRAPH_LAUNCHES,
    GRAPH_INSTANTIATIONS,
    GRAPH_NODE_UPDATES,
    ALLOCATIONS,
    COPIES,
    SYNCHRONIZATIONS,
    MODULE_LOADS,
    FREES,
    MAP_ENCODINGS,
    MAP_MOVES,
    COUNTER_KINDS,
};

using Handle = uintptr_t;
using Dim3 = std::array<unsigned, 3>;

constexpr int NO_DEVICE = -1;
constexpr int DRIVER_VERSION = 13000;
constexpr size_t DEVICE_BYTES = size_t(80) << 30;
constexpr const char* DEVICE_NAME = "Stand-in H100";

inline int device_count = 0;
inline bool recording = true;
inline std::atomic<uint64_t> counters[COUNTER_KINDS];
inline void count(Counter counter) { counters[counter].fetch_add(1, std::memory_order_relaxed); }

// One lock guards every table and log.
inline std::recursive_mutex state_mutex;
struct Lock : std::lock_guard<std::recursive_mutex> {
    Lock() : lock_guard(state_mutex) {}
};

// Never destroyed, since Python frees streams and memory while the process exits.
template <class T>
T& immortal() {
    return *new T;
}

// Handles are never reused, so that a stale one, or one of the wrong kind, is refused.
inline Handle next_handle = 0x10000;
template <class T>
class Registry {
  public:
    Handle add(T object) {
        objects.emplace(next_handle += 16, std::move(object));
        return next_handle;
    }
    T* find(Handle handle) {
        auto found = objects.find(handle);
        return found == objects.end() ? nullptr : &found->second;
    }
    Result remove(Handle handle) { return objects.erase(handle) ? SUCCESS : ERROR_INVALID_HANDLE; }
    std::map<Handle, T> objects;
};

// cubin.cpp
struct Parameter {
    unsigned offset, size;
};
struct KernelImage {
    std::string name;
    std::vector<Parameter> parameters;
    unsigned static_shared_bytes = 0;
    unsigned max_threads = 1024;  // by its __launch_bounds__
    unsigned registers = 32;
    int architecture = 0;  // that it was compiled for, as in 90
};
struct Cubin {
    std::vector<KernelImage> kernels;
    std::map<std::string, std::string> globals;  // name -> initial bytes
};
bool parse_cubin(const void* image, Cubin& cubin);

// device.cpp
int attribute(int which);
inline std::atomic<bool> started, forked_after_start;  // such a child cannot use CUDA
inline bool is_device(int device) { return device >= 0 && device < device_count; }

// context.cpp
int current_device();
Handle context_of(int device);  // the primary one
Handle current_context();
Handle underlying_context(Handle context);  // a green context's primary one, and any other itself; 0 if destroyed
Handle green_context_of(Handle context);    // its CUgreenCtx, or 0

// memory.cpp
enum MemoryKind { UNREGISTERED, PINNED, DEVICE, MANAGED };  // as cudaMemoryType
struct Allocation {
    uintptr_t base;
    size_t size;
    int device;
    MemoryKind kind;
};
Result allocate(uintptr_t* pointer, size_t size, MemoryKind kind);
Result release(uintptr_t pointer);
Allocation allocation_at(uintptr_t pointer);
struct Memset {  // CUDA_MEMSET_NODE_PARAMS
    uintptr_t start;
    size_t pitch;
    unsigned value, element_bytes;
    size_t width, height;
};
Result check_memset(const Memset& memset);
Result run_memset(const Memset& memset);

// module.cpp
struct Function {
    KernelImage image;
    int device;  // NO_DEVICE for a library's kernel, which runs in any context
    std::map<int, int> attributes;
    Handle context = 0;  // that was current when its module was loaded
};
inline auto& functions = immortal<Registry<Function>>();
unsigned threads_that_fit(const KernelImage& kernel);  // by its registers
int function_attribute(const Function& function, int which);

// launch.cpp
struct Launch {
    Dim3 grid, block;
    unsigned shared_bytes;
    Dim3 cluster{};  // zeros when none was asked for
    bool cooperative = false;
    bool programmatic = false;
    int device = NO_DEVICE;
    Handle context = 0;  // whose share of the device it runs on
    KernelImage kernel{};
    std::vector<std::string> args{};
};
Result prepare_launch(Launch& launch, Handle function, void** params, void** extra);
Result take_injected_failure();

// stream.cpp
inline bool is_default_stream(Handle stream) { return stream <= 2; }
int stream_device(Handle stream);
Handle stream_context(Handle stream);
Handle capture_graph(Handle stream);  // 0 unless the stream is capturing
Result check_unsafe_call();           // refuses one that a capture forbids, and invalidates that capture

// graph.cpp
struct GraphNode {
    std::variant<Launch, Memset> work;
    std::vector<size_t> depends_on{};  // positions of earlier nodes in its graph
};
struct Graph {
    std::vector<GraphNode> nodes;
};
inline auto& graphs = immortal<Registry<Graph>>();

// log.cpp
void log_launch(const Launch& launch, Handle stream, const char* origin,
                const std::vector<size_t>& depends_on = {});
void log_replay(const std::vector<GraphNode>& nodes, Handle stream);
void log_event(const char* kind, Handle stream, Handle event);

}  // namespace recorder

using namespace recorder;
