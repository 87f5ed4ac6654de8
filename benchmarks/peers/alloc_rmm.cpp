// usage: alloc_rmm pool|binning|arena POOL_BYTES SCRIPT...
#include <rmm/mr/arena_memory_resource.hpp>
#include <rmm/mr/binning_memory_resource.hpp>
#include <rmm/mr/cuda_memory_resource.hpp>
#include <rmm/mr/pool_memory_resource.hpp>
#include <string>

#include "alloc.hpp"

template <class Resource>
struct Rmm {
  Resource resource;

  void* allocate(std::size_t size, cudaStream_t stream) {
    return resource.allocate(cuda::stream_ref{stream}, size, 256);
  }
  void free(void* block, std::size_t size, cudaStream_t stream) {
    resource.deallocate(cuda::stream_ref{stream}, block, size, 256);
  }
};

int main(int count, char** arguments) {
  using namespace rmm::mr;
  if (count < 3) return 2;
  std::string const kind = arguments[1];
  std::size_t const size = std::stoull(arguments[2]);
  auto run = [&](auto make) { measure(make, count - 3, arguments + 3); };
  auto pool = [&] { return pool_memory_resource{cuda_memory_resource{}, size}; };
  if (kind == "pool") {
    run([&] { return Rmm<pool_memory_resource>{pool()}; });
  } else if (kind == "binning") {
    // Bins from 256 KiB to 4 MiB.
    run([&] { return Rmm<binning_memory_resource>{binning_memory_resource{pool(), 18, 22}}; });
  } else if (kind == "arena") {
    run([&] { return Rmm<arena_memory_resource>{arena_memory_resource{cuda_memory_resource{}, size}}; });
  } else {
    return 2;
  }
}
