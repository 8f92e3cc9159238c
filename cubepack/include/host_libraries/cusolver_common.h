// torch's headers name these types. Host code is never run, so the library itself need not be installed.
#if __has_include_next(<cusolver_common.h>)
#include_next <cusolver_common.h>
#else
#pragma once
enum cusolverStatus_t { CUSOLVER_STATUS_SUCCESS };
#endif
