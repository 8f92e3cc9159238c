// Callgrind's controls are macros; these functions let ctypes reach them.
#include <valgrind/callgrind.h>

extern "C" void start_counting() {
    CALLGRIND_START_INSTRUMENTATION;
    CALLGRIND_ZERO_STATS;
}

extern "C" void stop_counting(const char* label) {
    CALLGRIND_DUMP_STATS_AT(label);
    CALLGRIND_STOP_INSTRUMENTATION;
}
