#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

// The null card takes the place of NVIDIA's libraries, so that PyTorch's real CUDA host code runs
// without a GPU. It computes nothing: a truth value that is read back is true, and any other number
// is 0. It logs what it is asked to do, and applies CUDA's rules for code, grids and captures.
//
//   NULL_CARD            its compute capability, such as 90
//   NULL_CARD_LOG        a file that gains a line for each event, after the process's id
//   NULL_CARD_FREE_MIB   allocations fail beyond this, whatever memory the card claims
//   NULL_CARD_ANSWER     "no" makes truth values false
//   NULL_CARD_ILLEGAL    a kernel that makes an illegal access, which lasts as long as the process
//   NULL_CARD_SEGFAULT   a kernel whose launch ends the process
//   NULL_CARD_EXCLUSIVE  a file to lock, so that only one process can use the card

namespace null_card {

struct Model {
  int capability;
  int gibibytes;
  int shared_kibibytes;  // the most that one block may ask for
  int multiprocessors;
};

struct Card {
  Card();

  Model model{};
  std::recursive_mutex mutex;
  std::map<const void*, std::string> kernel_names;
  std::map<const char*, std::size_t> device_memory;
  std::map<const char*, std::size_t> pinned_memory;
  std::size_t used_bytes = 0;
  cudaStream_t capturing = nullptr;
  std::size_t captures = 0;
  std::size_t nodes = 0;  // of the latest capture
  bool capture_broken = false;
  cudaError_t lasting_error = cudaSuccess;
};

Card& card();

/// An environment variable; empty where it is not set.
std::string_view setting(const char* name);

void note(const std::string& event);

/// The calling thread's, as cudaGetLastError gives it.
cudaError_t& last_error();
cudaStreamCaptureMode& capture_mode();

/// Logs a fault of the program's, and returns the error that CUDA would.
cudaError_t reject(cudaError_t error, const std::string& why);

/// For a call that a capture forbids: in a relaxed one too, if `always`.
cudaError_t outside_capture(const std::string& call, bool always = false);

/// Work for a stream: a kernel, a product or a copy.
cudaError_t enqueue(cudaStream_t stream, const std::string& event);
cudaError_t launch(cudaStream_t stream, const std::string& kernel);

/// A value for an opaque handle, unlike any before it.
void* new_handle();

template <typename Handle>
cudaError_t create(Handle* handle) {
  *handle = static_cast<Handle>(new_handle());
  return cudaSuccess;
}

}  // namespace null_card
