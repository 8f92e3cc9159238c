#include "driver.h"

#include <dlfcn.h>

const char* load_driver(Driver* driver) {
    void* library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library) return dlerror();
#define CUBEPACK_FIND(name, ...) driver->name = reinterpret_cast<decltype(driver->name)>(dlsym(library, #name));
#define CUBEPACK_REQUIRE(name, ...) \
    CUBEPACK_FIND(name)             \
    if (!driver->name) return dlerror();
    CUBEPACK_DRIVER_CALLS(CUBEPACK_REQUIRE)
    CUBEPACK_LATER_DRIVER_CALLS(CUBEPACK_FIND)
    return nullptr;
}
