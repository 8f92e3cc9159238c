// Puts into words what a check of -fsanitize=undefined has passed to its handler.
#pragma once

#include <string>

#include "../../cubepack/include/cubepack/cpu/sanitizer_abi.h"

namespace cubepack::sanitizer {

struct Verdict {
    const char* kind;  // null if a GPU would not mind
    std::string text;
    bool fatal;  // the operation must not be carried out
};

Verdict judge(Undefined check, const void* description, size_t first, size_t second);

}  // namespace cubepack::sanitizer
