// Streams, events and capture. Nothing runs, so all work is complete as soon as it is submitted.
#include "driver.h"

namespace {

struct Stream {
    int device;
    unsigned flags;
    int priority;
    Handle capture = 0;
};
struct Event {
    int device;
    Handle capture = 0;
};

auto& streams = immortal<Registry<Stream>>();
auto& events = immortal<Registry<Event>>();
std::atomic<int> open_captures;  // lets the common query skip the lock

constexpr Handle PER_THREAD_STREAM = 2;
thread_local Handle per_thread_capture;

constexpr int RELAXED_CAPTURE = 2;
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

Handle recorder::capture_graph(Handle stream) {
    if (!open_captures) return 0;
    Lock lock;
    const Handle* slot = capture_slot(stream);
    return slot ? *slot : 0;
}

EXPORT Result cuStreamCreateWithPriority(Handle* stream, unsigned flags, int priority) {
    if (current_device() == NO_DEVICE) return ERROR_INVALID_CONTEXT;
    Lock lock;
    return *stream = streams.add({current_device(), flags, priority}), SUCCESS;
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

EXPORT Result cuStreamGetCtx(Handle stream, Handle* context) {
    const int device = stream_device(stream);
    if (device == NO_DEVICE) return ERROR_INVALID_CONTEXT;
    return *context = context_of(device), SUCCESS;
}

EXPORT Result cuStreamSynchronize(Handle stream) {
    if (capture_graph(stream)) return ERROR_STREAM_CAPTURE_UNSUPPORTED;
    return count(SYNCHRONIZATIONS), SUCCESS;
}

EXPORT Result cuStreamIsCapturing(Handle stream, int* status) {
    if (recording && stream_device(stream) == NO_DEVICE)
        return is_default_stream(stream) ? ERROR_INVALID_CONTEXT : ERROR_INVALID_HANDLE;
    return *status = capture_graph(stream) != 0, SUCCESS;
}

EXPORT Result cuStreamBeginCapture_v2(Handle stream, int) {
    Lock lock;
    Handle* slot = capture_slot(stream);
    if (!slot) return ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (*slot) return ERROR_ILLEGAL_STATE;
    ++open_captures;
    return *slot = graphs.add({}), SUCCESS;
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
    return --open_captures, SUCCESS;
}

EXPORT Result cuEventCreate(Handle* event, unsigned) {
    if (current_device() == NO_DEVICE) return ERROR_INVALID_CONTEXT;
    Lock lock;
    return *event = events.add({current_device()}), SUCCESS;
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
    event->capture = capture_graph(stream);
    return log_event("record", stream, handle), SUCCESS;
}

EXPORT Result cuEventSynchronize(Handle) { return count(SYNCHRONIZATIONS), SUCCESS; }

EXPORT void recorder_hold_events(int held) { events_held = held; }

EXPORT Result cuEventQuery(Handle) {
    if (open_captures && capture_mode != RELAXED_CAPTURE) return ERROR_STREAM_CAPTURE_UNSUPPORTED;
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
    }
    return log_event("wait", stream, handle), SUCCESS;
}
