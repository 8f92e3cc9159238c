// torch's headers name these types. Host code is never run, so the library itself need not be installed.
#if __has_include_next(<cublasLt.h>)
#include_next <cublasLt.h>
#else
#pragma once
typedef struct cublasLtContext* cublasLtHandle_t;
#endif
