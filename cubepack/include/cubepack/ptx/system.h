// The functions that a GPU's driver supplies, and those by which checked source speaks to the sanitizer.
#ifndef CUBEPACK_PTX_SYSTEM_H
#define CUBEPACK_PTX_SYSTEM_H

#include <time.h>

#include "cubepack/ptx/memory.h"

namespace cubepack::ptx {

inline const char* text_at(u64 address) { return static_cast<const char*>(pointer_to(address)); }

inline u64 nanoseconds() {
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

inline void write_out(Thread& t, const char* format, ...) {
    __builtin_va_list arguments;
    __builtin_va_start(arguments, format);
    t.host->services->print(format, arguments);
    __builtin_va_end(arguments);
}

template <class Word> inline Word next_argument(u64& cursor) {
    Word value;
    cursor += -cursor % sizeof value;
    __builtin_memcpy(&value, pointer_to(cursor), sizeof value);
    return cursor += sizeof value, value;
}

inline bool is_among(char character, const char* choices) { return character && __builtin_strchr(choices, character); }

// Gathers what one printf writes, so that the lines of blocks that run at once do not mix.
class Printer {
public:
    explicit Printer(Thread& t) : t_(t) {}

    template <class... Values> void add(const char* format, Values... values) {
        const int length = snprintf(text_ + used_, sizeof text_ - used_, format, values...);
        if (length >= 0 && used_ + u64(length) < sizeof text_) return void(used_ += length);
        flush();
        write_out(t_, format, values...);
    }

    void flush() { write_out(t_, "%.*s", used_, text_), used_ = 0; }

private:
    Thread& t_;
    char text_[2048];
    int used_ = 0;
};

// As on a GPU, it gives the number of arguments, and writes a conversion that it does not know as it stands.
CUBEPACK_PTX_APART u32 print(Thread& t, u32, u64 format, u64 arguments) {
    if (!format) return -1;
    Printer printer(t);
    u32 count = 0;
    for (const char* at = text_at(format); *at;) {
        if (*at != '%' || at[1] == '%') {
            printer.add("%c", *at);
            at += *at == '%' ? 2 : 1;
            continue;
        }
        char conversion[64] = "%", *end = conversion + 1;
        for (++at; is_among(*at, "#0- +.123456789*") && end < conversion + 40; ++at)
            if (*at == '*') end += snprintf(end, 12, "%d", next_argument<s32>(arguments));
            else *end++ = *at;
        int halves = 0;
        bool is_long = false;
        for (; is_among(*at, "hlzjt"); ++at) halves += *at == 'h', is_long |= *at != 'h';
        if (!is_among(*at, "diouxXcpsaAeEfFgG")) {
            printer.add("%s", conversion);
            continue;
        }
        const char kind = *at++;
        if (is_among(kind, "diouxX"))
            for (int k = is_long ? 2 : MIN(halves, 2); k; --k) *end++ = is_long ? 'l' : 'h';
        *end = kind, ++count;
        is_long = is_among(kind, "ps") || (is_long && kind != 'c');
        if (is_among(kind, "aAeEfFgG")) printer.add(conversion, next_argument<double>(arguments));
        else if (is_long) printer.add(conversion, next_argument<u64>(arguments));
        else printer.add(conversion, next_argument<u32>(arguments));
    }
    printer.flush();
    return count;
}

inline void fail_assertion(Thread& t, u32, u64 expression, u64 file, u32 line, u64, u64) {
    fail(t, "%s:%u: assertion `%s` failed", text_at(file), line, text_at(expression));
}

inline u64 allocate(Thread&, u32, u64 size) {
    void* block = __builtin_malloc(size);
    if (checked && block) cubepack_hooks->allocated(block, size);
    return reinterpret_cast<u64>(block);
}

inline void release(Thread&, u32, u64 block) {
    if (!checked || !cubepack_hooks->keeps(pointer_to(block))) __builtin_free(pointer_to(block));
}

inline void note_return(Thread&, u32 site) {
    if constexpr (checked) cubepack_hooks->leave_early(caller_at(site));
}

inline void await_previous_launch() {
    if constexpr (checked) cubepack_hooks->await_previous_launch();
}

inline void leave_kernel(u32 site) {
    if constexpr (checked) cubepack_hooks->leave_kernel(caller_at(site));
}

inline void declare_shared(Thread&, u32, u64 name, u64 start, u64 size, u64 item_size) {
    if constexpr (checked) cubepack_hooks->declare_shared(text_at(name), pointer_to(start), size, item_size);
}

inline void bad_index(Thread& t, u32 site, s32 binding, u64 shared_name, s32 rank, u64 index, u64 shape) {
    if constexpr (checked)
        cubepack_hooks->bad_index(binding, text_at(shared_name), rank, static_cast<const s64*>(pointer_to(index)),
                                  static_cast<const s64*>(pointer_to(shape)), caller_at(site));
    fail(t, "an index is out of bounds");
}

}  // namespace cubepack::ptx

#endif
