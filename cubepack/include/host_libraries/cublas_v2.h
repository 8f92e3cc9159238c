// torch's headers name these types. Host code is never run, so the library itself need not be installed.
#if __has_include_next(<cublas_v2.h>)
#include_next <cublas_v2.h>
#else
#pragma once
typedef struct cublasContext* cublasHandle_t;
enum cublasStatus_t { CUBLAS_STATUS_SUCCESS };
#endif
