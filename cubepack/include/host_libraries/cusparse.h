// torch's headers name these types. Host code is never run, so the library itself need not be installed.
#if __has_include_next(<cusparse.h>)
#include_next <cusparse.h>
#else
#pragma once
typedef struct cusparseContext* cusparseHandle_t;
enum cusparseStatus_t { CUSPARSE_STATUS_SUCCESS };
#endif
