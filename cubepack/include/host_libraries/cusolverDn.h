// torch's headers name these types. Host code is never run, so the library itself need not be installed.
#if __has_include_next(<cusolverDn.h>)
#include_next <cusolverDn.h>
#else
#pragma once
typedef struct cusolverDnContext* cusolverDnHandle_t;
#endif
