// Streams, events and capture. Nothing runs, so all work is complete as soon as it is submitted.
#include <thread>

#include "driver.h"

namespace {

struct Stream {
    int device;
    unsigned flags;
    int priority;
    Handle context;
    Handle capture = 0;
};
struct Event {
    int device;
    bool timed;
    Handle capture = 0;
    bool recorded = false;
};

enum CaptureMode { GLOBAL_CAPTURE, THREAD_LOCAL_CAPTURE, RELAXED_CAPTURE };
struct Capture {
    int mode;
    std::thread::id thread;
    bool invalidated = false;
};

auto& streams = immortal<Registry<Stream>>();
auto& events = immortal<Registry<Event>>();
auto& captures = immortal<std::map<Handle, Capture>>();  // by graph
std::atomic<int> open_captures;  // lets the common query skip the lock

constexpr Handle PER_THREAD_STREAM = 2;
thread_local Handle per_thread_capture;

thread_local int capture_mode;
std::atomic<bool> events_held;

// Where a stream's capture is noted; the legacy stream cannot have one.
Handle* capture_slot(Handle handle) {
    if (handle == PER_THREAD_STREAM) return &per_thread_capture;
    Stream* stream = streams.find(handle);
    return stream ? &stream->capture : nullptr;
}

}  // namespace

int recorder::stream_device(Handle handle) {
    if (is_default_stream(handle)) return current_device();
    Lock lock;
    const Stream* stream = streams.find(handle);
    return stream ? stream->device : NO_DEVICE;
}

Handle recorder::stream_context(Handle handle) {
    if (is_default_stream(handle)) return current_context();
    Lock lock;
    const Stream* stream = streams.find(handle);
    return stream ? stream->context : 0;
}

Handle recorder::capture_graph(Handle stream) {
    if (!open_captures) return 0;
    Lock lock;
    const Handle* slot = capture_slot(stream);
    return slot ? *slot : 0;
}

Result recorder::check_unsafe_call() {
    if (!open_captures || capture_mode == RELAXED_CAPTURE) return SUCCESS;
    Lock lock;
    Result result = SUCCESS;
    for (auto& [graph, capture] : captures) {
        const bool forbids = capture.thread == std::this_thread::get_id()
                                 ? capture.mode != RELAXED_CAPTURE
                                 : capture.mode == GLOBAL_CAPTURE && capture_mode == GLOBAL_CAPTURE;
        if (forbids) capture.invalidated = true, result = ERROR_STREAM_CAPTURE_UNSUPPORTED;
    }
    return result;
}

EXPORT Result cuStreamCreateWithPriority(Handle* stream, unsigned flags, int priority) {
    if (current_device() == NO_DEVICE) return ERROR_INVALID_CONTEXT;
    Lock lock;
    return *stream = streams.add({current_device(), flags, priority, current_context()}), SUCCESS;
}

EXPORT Result cuStreamCreate(Handle* stream, unsigned flags) {
    return cuStreamCreateWithPriority(stream, flags, 0);
}

EXPORT Result cuStreamDestroy_v2(Handle stream) {
    Lock lock;
    return streams.remove(stream);
}

EXPORT Result cuStreamGetFlags(Handle handle, unsigned* flags) {
    Lock lock;
    const Stream* stream = streams.find(handle);
    return *flags = stream ? stream->flags : 0, SUCCESS;
}

EXPORT Result cuStreamGetPriority(Handle handle, int* priority) {
    Lock lock;
    const Stream* stream = streams.find(handle);
    return *priority = stream ? stream->priority : 0, SUCCESS;
}

EXPORT Result cuGreenCtxStreamCreate(Handle* stream, Handle green, unsigned flags, int priority) {
    enum { NON_BLOCKING = 1 };
    if (flags != NON_BLOCKING) return ERROR_INVALID_VALUE;
    Handle context;
    if (Result failure = cuCtxFromGreenCtx(&context, green)) return failure;
    Lock lock;
    return *stream = streams.add({device_of(context), flags, priority, context}), SUCCESS;
}

EXPORT Result cuStreamGetCtx(Handle stream, Handle* context) {
    return (*context = stream_context(stream)) ? SUCCESS : ERROR_INVALID_CONTEXT;
}

EXPORT Result cuStreamGetCtx_v2(Handle stream, Handle* context, Handle* green) {
    if (Result failure = cuStreamGetCtx(stream, context)) return failure;
    *green = green_context_of(*context), *context = underlying_context(*context);
    return *green && stream == PER_THREAD_STREAM ? ERROR_INVALID_HANDLE : SUCCESS;
}

EXPORT Result cuStreamSynchronize(Handle stream) {
    if (is_default_stream(stream) && !current_context()) return ERROR_INVALID_CONTEXT;
    if (capture_graph(stream)) return ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (Result failure = check_unsafe_call()) return failure;
    return count(SYNCHRONIZATIONS), SUCCESS;
}

EXPORT Result cuStreamIsCapturing(Handle stream, int* status) {
    if (recording && stream_device(stream) == NO_DEVICE)
        return is_default_stream(stream) ? ERROR_INVALID_CONTEXT : ERROR_INVALID_HANDLE;
    return *status = capture_graph(stream) != 0, SUCCESS;
}

EXPORT Result cuStreamBeginCapture_v2(Handle stream, int mode) {
    Lock lock;
    Handle* slot = capture_slot(stream);
    if (!slot) return ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (*slot) return ERROR_ILLEGAL_STATE;
    ++open_captures;
    captures[*slot = graphs.add({})] = {mode, std::this_thread::get_id()};
    return SUCCESS;
}

EXPORT Result cuStreamEndCapture(Handle stream, Handle* graph) {
    Lock lock;
    if (!(*graph = capture_graph(stream))) return ERROR_ILLEGAL_STATE;
    auto leave = [&](Handle& capture) {
        if (capture == *graph) capture = 0;
    };
    leave(per_thread_capture);
    for (auto& [handle, joined] : streams.objects) leave(joined.capture);
    for (auto& [handle, event] : events.objects) leave(event.capture);
    --open_captures;
    if (!captures.extract(*graph).mapped().invalidated) return SUCCESS;
    return graphs.remove(*graph), *graph = 0, ERROR_STREAM_CAPTURE_INVALIDATED;
}

EXPORT Result cuEventCreate(Handle* event, unsigned flags) {
    enum { DISABLE_TIMING = 2 };
    if (current_device() == NO_DEVICE) return ERROR_INVALID_CONTEXT;
    Lock lock;
    return *event = events.add({current_device(), !(flags & DISABLE_TIMING)}), SUCCESS;
}

EXPORT Result cuEventDestroy_v2(Handle event) {
    Lock lock;
    return events.remove(event);
}

EXPORT Result cuEventRecord(Handle handle, Handle stream) {
    if (!recording) return SUCCESS;
    Lock lock;
    Event* event = events.find(handle);
    if (!event || event->device != stream_device(stream)) return ERROR_INVALID_HANDLE;
    event->capture = capture_graph(stream), event->recorded = true;
    return log_event("record", stream, handle), SUCCESS;
}

EXPORT Result cuEventSynchronize(Handle) { return count(SYNCHRONIZATIONS), SUCCESS; }

// Nothing runs, so no time passes.
EXPORT Result cuEventElapsedTime(float* milliseconds, Handle start, Handle stop) {
    Lock lock;
    for (const Event* event : {events.find(start), events.find(stop)})
        if (!event || !event->timed || (recording && !event->recorded)) return ERROR_INVALID_HANDLE;
    return *milliseconds = 0, events_held ? ERROR_NOT_READY : SUCCESS;
}

EXPORT void recorder_hold_events(int held) { events_held = held; }

EXPORT Result cuEventQuery(Handle) {
    if (Result failure = check_unsafe_call()) return failure;
    return events_held ? ERROR_NOT_READY : SUCCESS;
}

EXPORT Result cuThreadExchangeStreamCaptureMode(int* mode) { return std::swap(*mode, capture_mode), SUCCESS; }

EXPORT Result cuStreamWaitEvent(Handle stream, Handle handle, unsigned) {
    if (!recording) return SUCCESS;
    Lock lock;
    const Event* event = events.find(handle);
    if (!event || stream_device(stream) == NO_DEVICE) return ERROR_INVALID_HANDLE;
    if (event->capture) {  // waiting on a captured event joins its capture
        Handle* slot = capture_slot(stream);
        if (!slot) return ERROR_STREAM_CAPTURE_UNSUPPORTED;
        *slot = event->capture;
    } else if (const Handle graph = capture_graph(stream); graph && event->recorded) {
        return captures[graph].invalidated = true, ERROR_STREAM_CAPTURE_ISOLATION;
    }
    return log_event("wait", stream, handle), SUCCESS;
}
