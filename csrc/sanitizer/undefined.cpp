#include "undefined.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <algorithm>

namespace cubepack::sanitizer {
namespace {

constexpr size_t widest_alignment = 16;  // that any of a GPU's loads needs

// g++ and clang++ lay these out alike.
struct Type {
    uint16_t kind;
    uint16_t detail;  // a float's bits; twice the logarithm of an integer's, plus 1 if it is signed

    std::string name() const { return reinterpret_cast<const char*>(this + 1); }
    unsigned integer_bits() const { return 1u << (detail >> 1); }
};

struct Description {
    const char* file;
    uint32_t line, column;
    const Type* type;
    union {
        const Type* second_type;
        uint8_t log_alignment;
    };
};

std::string integer_text(const Type& type, size_t value) {
    if (type.integer_bits() > 64) value = *reinterpret_cast<const size_t*>(value);
    unsigned unused = 64 - std::min(type.integer_bits(), 64u);
    return type.detail & 1 ? std::to_string(int64_t(value << unused) >> unused) : std::to_string(value);
}

std::string float_text(const Type& type, size_t bits) {
    float narrow;
    double wide;
    memcpy(&narrow, &bits, sizeof narrow), memcpy(&wide, &bits, sizeof wide);
    char text[32] = "a float";
    if (type.detail == 32 || type.detail == 64) snprintf(text, sizeof text, "%g", type.detail == 32 ? narrow : wide);
    return text;
}

}  // namespace

Verdict judge(Undefined check, const void* untyped, size_t first, size_t second) {
    const Description& about = *static_cast<const Description*>(untyped);
    switch (check) {
    case Undefined::alignment: {
        size_t needed = std::min(size_t(1) << about.log_alignment, widest_alignment);
        if (first % needed == 0) return {nullptr, "", false};
        return {"misaligned", about.type->name() + " needs a multiple of " + std::to_string(needed) +
                                  " bytes, and the address is " + std::to_string(first % needed) + " past one.", true};
    }
    case Undefined::subscript:
        return {"out-of-bounds", "index " + integer_text(*about.second_type, first) +
                                     " is out of bounds for an array of type " + about.type->name(), true};
    case Undefined::shift:
        return {"arithmetic", "a shift by " + integer_text(*about.second_type, second) + " of an integer of " +
                                  std::to_string(about.type->integer_bits()) + " bits", false};
    case Undefined::division:
        return {"arithmetic", "an integer division by zero", true};
    default:
        return {"arithmetic", "a cast of " + float_text(*about.type, first) + " to " + about.second_type->name() +
                                  ", which cannot hold it", false};
    }
}

}  // namespace cubepack::sanitizer
