// The bounded logs, kept as JSON whose keys are the fields of the classes in records.py.
#include <deque>

#include "driver.h"

namespace {

constexpr size_t LOG_CAPACITY = 4096;
using Log = std::deque<std::string>;

auto& launch_log = immortal<Log>();
auto& stream_log = immortal<Log>();
auto& last_launch = immortal<std::string>();
auto& last_replay = immortal<Log>();

void append(Log& log, std::string entry) {
    if (log.size() == LOG_CAPACITY) log.pop_front();
    log.push_back(std::move(entry));
}

std::string quoted(const std::string& text) { return '"' + text + '"'; }
std::string number(int64_t value) { return std::to_string(value); }

std::string hex(const std::string& bytes) {
    std::string digits;
    for (unsigned char byte : bytes) digits += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
    return quoted(digits);
}

template <class Items, class Format>
std::string list(const Items& items, Format format) {
    std::string text;
    for (const auto& item : items) (text += text.empty() ? "" : ",") += format(item);
    return '[' + text + ']';
}

std::string object(std::initializer_list<std::pair<const char*, std::string>> fields) {
    std::string text;
    for (const auto& [key, value] : fields) (text += text.empty() ? "" : ",") += quoted(key) + ':' + value;
    return '{' + text + '}';
}

// The text stays valid until this thread asks again.
const char* reply(std::string text) {
    thread_local std::string kept;
    return (kept = std::move(text)).c_str();
}

const char* take(Log& log) {
    Lock lock;
    const char* text = reply(list(log, [](const std::string& entry) { return entry; }));
    return log.clear(), text;
}

}  // namespace

void recorder::log_launch(const Launch& launch, Handle stream, const char* origin,
                          const std::vector<size_t>& depends_on) {
    last_launch = object({
        {"name", quoted(launch.kernel.name)},
        {"grid", list(launch.grid, number)},
        {"block", list(launch.block, number)},
        {"cluster", launch.cluster == Dim3{} ? "null" : list(launch.cluster, number)},
        {"cooperative", launch.cooperative ? "true" : "false"},
        {"programmatic", launch.programmatic ? "true" : "false"},
        {"shared_bytes", number(launch.shared_bytes)},
        {"static_shared_bytes", number(launch.kernel.static_shared_bytes)},
        {"stream", number(stream)},
        {"device", number(launch.device)},
        {"context", number(launch.context)},
        {"args", list(launch.args, hex)},
        {"offsets",
         list(launch.kernel.parameters, [](Parameter parameter) { return number(parameter.offset); })},
        {"origin", quoted(origin)},
        {"depends_on", list(depends_on, number)},
    });
    append(launch_log, last_launch);
    append(stream_log, object({{"kind", quoted("launch")},
                               {"stream", number(stream)},
                               {"name", quoted(launch.kernel.name)}}));
}

void recorder::log_replay(const std::vector<GraphNode>& nodes, Handle stream) {
    last_replay.clear();
    for (const GraphNode& node : nodes) {
        if (const Memset* memset = std::get_if<Memset>(&node.work)) {
            append(last_replay, object({{"start", number(memset->start)},
                                        {"size", number(memset->width * memset->element_bytes)},
                                        {"value", number(memset->value)},
                                        {"depends_on", list(node.depends_on, number)}}));
        } else {
            log_launch(std::get<Launch>(node.work), stream, "replayed", node.depends_on);
            append(last_replay, last_launch);
        }
    }
}

void recorder::log_event(const char* kind, Handle stream, Handle event) {
    append(stream_log,
           object({{"kind", quoted(kind)}, {"stream", number(stream)}, {"event", number(event)}}));
}

EXPORT uint64_t recorder_counter(int counter) { return counters[counter]; }
EXPORT const char* recorder_take_launches() { return take(launch_log); }
EXPORT const char* recorder_take_last_replay() { return take(last_replay); }
EXPORT const char* recorder_take_stream_events() { return take(stream_log); }

EXPORT const char* recorder_last_launch() {
    Lock lock;
    return reply(last_launch.empty() ? "null" : last_launch);
}
