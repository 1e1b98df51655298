#pragma once

#include <cstdint>
#include <string>

// What can be asked about devices without LibTorch's headers.

namespace posweep {

/// This process's share of its machine.
struct Resources {
  int threads = 1;
  int local_rank = 0;   // among the job's ranks on this host; picks the GPU
  int local_ranks = 1;  // they share its memory
  int gpu_sharers = 1;  // the ranks that take the same card
};

enum class DeviceChoice : std::uint8_t { automatic, cpu, cuda };
enum class Precision : std::uint8_t { float32, bf16 };

/// What a run asks of its device.
struct DeviceRequest {
  DeviceChoice choice = DeviceChoice::automatic;
  Precision precision = Precision::float32;
  bool deterministic = false;
};

bool built_with_cuda();

/// Whether the Linux kernel lists an NVIDIA GPU, usable or not.
bool has_nvidia_device();

/// Why no GPU can be used, with the fix; empty where one can.
std::string why_no_gpu();

/// The GPU of a local rank. With more ranks than GPUs, ranks are assigned round-robin.
struct Card {
  std::string uuid;  // empty where there is none
  std::string name;
  int capability = 0;    // 10 x major + minor
  bool too_old = false;  // for this build's CUDA

  /// Before Ampere no fused attention takes bf16, and memory would grow with the length's square.
  bool has_bf16() const { return capability >= 80; }
};
Card card_of(int local_rank);

/// Whether this process would train on a GPU. It is an InputError if one was asked for and is
/// missing, or if `auto` finds a driver that CUDA cannot use.
bool takes_gpu(DeviceChoice choice);

/// Refuses, as an InputError, a device or a precision that this rank cannot give the run.
void check_device(const DeviceRequest& request, const Resources& resources);

/// Tries a small kernel on this rank's GPU. Empty if it ran, or if the rank takes the CPU; else
/// the host, the card and the error. CUDA's faults last as long as the process does.
std::string device_fault(DeviceChoice choice, const Resources& resources);

/// Declares that this program has the `trial` command. A program without it, such as a test, runs
/// the trials of KernelTrials in its own process.
void make_trials_in_child_processes();

/// Implements the `trial` command: tests the KernelCase with this text and prints the verdict.
/// Returns true if the case passed.
bool serve_trial(const std::string& text, int local_rank);

}  // namespace posweep
