// On the CPU, cuda::std is the host's standard library.
#ifndef CUBEPACK_CPU_LIBCUDACXX_H
#define CUBEPACK_CPU_LIBCUDACXX_H

namespace std {}
namespace cuda::std { using namespace ::std; }

#endif
