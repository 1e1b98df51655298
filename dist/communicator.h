#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace posweep {

/// A group of processes. All of its ranks make the same calls in the same order, from one thread.
class Communicator {
 public:
  virtual ~Communicator() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  /// Replaces the values by their sums over the ranks, the same bits on each.
  virtual void sum(std::span<float> values) = 0;
  virtual void sum(std::span<double> values) = 0;
  /// Starts sum(); the values are not to be touched until finish_sums() returns.
  virtual void start_sum(std::span<float> values) = 0;
  virtual void finish_sums() = 0;

  /// Gives every rank the values of `root`.
  virtual void broadcast(std::span<float> values, int root) = 0;
  /// Returns rank 0's text.
  virtual std::string broadcast(const std::string& text) = 0;
  /// Returns every rank's text, in rank order.
  virtual std::vector<std::string> all_gather(const std::string& text) = 0;
  virtual void barrier() = 0;

  /// Ranks that give the same colour form a new group, in their present order.
  virtual std::unique_ptr<Communicator> split(int colour) = 0;

  /// A call that waits longer throws CommunicationError. 0, the default, waits without limit.
  virtual void set_timeout(double seconds) = 0;
  /// Ends every process of the job.
  [[noreturn]] virtual void abort(int exit_code) = 0;
};

/// The group is unusable after this error. The caller reports it and then calls abort().
class CommunicationError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A group of this process alone, without MPI.
std::unique_ptr<Communicator> single_process();

/// Initialises MPI, which is finalised when the returned object is destroyed. Call this once per
/// process. The object must outlive the groups that are split from it.
std::unique_ptr<Communicator> mpi_world();

}  // namespace posweep
