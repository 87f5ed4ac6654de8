// Times an allocator on the scripts that ignis-bench wrote, by the method of src/alloc/play.rs.
// Each argument is a script's file, and each gets one line: its name, a tab, and ns an operation.
#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <future>
#include <stdexcept>
#include <thread>
#include <vector>

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// A positive size allocates into the slot, and a negative one frees it.
struct Step {
  std::int32_t slot, size;
};
using Lane = std::vector<Step>;

inline void check(cudaError_t code) {
  if (code != cudaSuccess) throw std::runtime_error(cudaGetErrorString(code));
}

// The file holds each lane as a count and that many steps.
inline std::vector<Lane> read_lanes(char const* path) {
  std::ifstream file(path, std::ios::binary);
  std::vector<Lane> lanes;
  for (std::int32_t count; file.read(reinterpret_cast<char*>(&count), sizeof count);) {
    file.read(reinterpret_cast<char*>(lanes.emplace_back(count).data()), count * sizeof(Step));
  }
  if (lanes.empty()) throw std::runtime_error("the script is missing or empty");
  return lanes;
}

// The wall time of one batch, with a thread and a stream for each lane.
template <class Allocator>
double batch(Allocator& allocator, std::vector<Lane> const& lanes, std::vector<cudaStream_t> const& streams) {
  std::atomic<std::size_t> ready{0};
  auto play = [&](std::size_t index) {
    std::vector<void*> blocks(lanes[index].size());
    cudaSetDevice(0);
    for (++ready; ready < lanes.size();) std::this_thread::yield();
    auto const start = Clock::now();
    for (auto const [slot, size] : lanes[index]) {
      if (size > 0) {
        blocks[slot] = allocator.allocate(size, streams[index]);
      } else {
        allocator.free(blocks[slot], -size, streams[index]);
      }
    }
    return std::pair{start, Clock::now()};
  };
  // One lane stays on this thread, since some allocators keep an arena for each.
  std::vector<std::future<std::pair<Clock::time_point, Clock::time_point>>> others;
  for (std::size_t index = 1; index < lanes.size(); ++index) {
    others.push_back(std::async(std::launch::async, play, index));
  }
  auto [first, last] = play(0);
  for (auto& other : others) {
    auto const [start, end] = other.get();
    first = std::min(first, start);
    last = std::max(last, end);
  }
  check(cudaDeviceSynchronize());
  return Seconds(last - first).count();
}

// `make` gives a new allocator for each script.
template <class Make>
void measure(Make make, int count, char** paths) {
  for (int index = 0; index < count; ++index) {
    auto const name = std::filesystem::path(paths[index]).filename();
    try {
      auto const lanes = read_lanes(paths[index]);
      // Never destroyed: an allocator may keep them, and a new stream must not look like an old one.
      std::vector<cudaStream_t> streams(lanes.size());
      for (auto& stream : streams) check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
      auto allocator = make();
      batch(allocator, lanes, streams);
      std::vector<double> times;
      for (double spent = 0; times.size() < 21 && spent < 0.5; spent += times.back()) {
        times.push_back(batch(allocator, lanes, streams));
      }
      std::sort(times.begin(), times.end());
      double steps = 0;
      for (auto const& lane : lanes) steps += lane.size();
      std::printf("%s\t%f\n", name.c_str(), times[times.size() / 2] * 1e9 / steps);
    } catch (std::exception const& error) {
      std::fprintf(stderr, "%s: %s\n", name.c_str(), error.what());
    }
  }
}
