#pragma once

#include <ATen/core/Tensor.h>

#include <exception>
#include <functional>
#include <memory>
#include <string>

#include "dist/communicator.h"

namespace posweep {

/// A group's operations on contiguous float32 tensors, wherever these lie. Every rank makes the
/// same calls in the same order. A rank whose device has failed must not leave the others waiting
/// for it, so such a fault is kept, and only wait() throws it.
class Collectives {
 public:
  virtual ~Collectives() = default;

  virtual std::string name() const = 0;

  /// Starts replacing the values by their sums over the ranks.
  virtual void start_sum(const at::Tensor& values) = 0;
  /// Work that is queued after this sees the sums.
  virtual void finish_sums() = 0;
  virtual void broadcast(const at::Tensor& values, int root) = 0;

  /// Waits for all that is queued on the device. Call it before reading results there: a plain copy
  /// would wait for ever on a rank that has died.
  virtual void wait();

 protected:
  /// Runs `work` unless there has been a fault, and keeps what it throws.
  void on_device(const std::function<void()>& work);
  bool faulty() const { return static_cast<bool>(fault_); }

 private:
  std::exception_ptr fault_;
};

/// Collectives that copy through host memory, so they also work for ranks that share a GPU.
std::unique_ptr<Collectives> host_collectives(Communicator& group);

/// Sums a flat gradient over the ranks in buckets, from its end to its start. The order is fixed,
/// so ranks agree however early each learns that a bucket is ready, or whether it had any samples.
class GradientBuckets {
 public:
  static constexpr std::int64_t kBucketValues = std::int64_t{1} << 23;

  GradientBuckets(Collectives& collectives, at::Tensor gradients,
                  std::int64_t bucket_values = kBucketValues);

  /// Starts the buckets that lie wholly at or after `offset`.
  void ready_from(std::int64_t offset);
  /// Starts the rest, finishes all, and readies the buckets for the next step.
  void finish();

 private:
  Collectives& collectives_;
  at::Tensor gradients_;
  std::int64_t bucket_values_;
  std::int64_t unsent_;
};

}  // namespace posweep
