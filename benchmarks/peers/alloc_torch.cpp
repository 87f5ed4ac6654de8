// usage: alloc_torch SCRIPT...
#include <c10/cuda/CUDACachingAllocator.h>

#include "alloc.hpp"

namespace caching = c10::cuda::CUDACachingAllocator;

struct Torch {
  void* allocate(std::size_t size, cudaStream_t stream) { return caching::raw_alloc_with_stream(size, stream); }
  void free(void* block, std::size_t, cudaStream_t) { caching::raw_delete(block); }
};

int main(int count, char** arguments) {
  int devices = 0;
  check(cudaGetDeviceCount(&devices));
  caching::init(devices);
  auto make = [] {
    caching::emptyCache();
    return Torch{};
  };
  measure(make, count - 1, arguments + 1);
}
