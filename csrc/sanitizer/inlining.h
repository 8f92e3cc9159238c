#pragma once

// For the path of every access: the build inlines nothing unasked.
#define INLINE __attribute__((always_inline))
