#pragma once

// Inlined into a hook that AddressSanitizer leaves alone, a function would poison its variables' stack for good.
#ifdef __SANITIZE_ADDRESS__
#define INLINE
#else
#define INLINE __attribute__((always_inline))
#endif
