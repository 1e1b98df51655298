#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include "support/periodic.h"

// A lease says which process may do a piece of work, such as training a run or preparing a corpus.
// Each piece of work has a folder of leases. A claim creates the next numbered file there, which
// only one process can do, and no file is ever removed. So the protocol takes no file locks, and a
// holder knows that it was replaced when the next number exists.

namespace posweep {

/// A process that holds a lease or asks for one.
struct Claimant {
  std::string job;  // differs for each start of the program, and is the same on all its ranks
  std::string host;
  std::string pid_space;  // equal for processes that can see each other
  std::int64_t pid = 0;
  std::string started;    // tells a process from a later one with its pid
  std::string slurm_job;  // empty outside Slurm
  std::int64_t restarts = 0;
};

Claimant this_process(const std::string& job = {});

/// What a claim records beside its holder.
struct LeaseTerms {
  double lifetime = 0;     // the seconds after its last renewal at which the lease expires
  std::int64_t ranks = 1;  // the processes that share the work
  std::string checkpoint;  // names the saved state from which the work starts, if any
};

/// The newest lease of a folder at one moment.
struct LeaseView {
  std::int64_t number = 0;  // 0 where the work was never claimed
  bool held = false;        // as far as can be told, by a live process
  bool silent = false;      // free only by its age, so a claim watches it first
  bool released = false;
  bool handed_back = false;  // released for another process of the same job to try
  Claimant holder;
  std::int64_t ranks = 0;
  std::int64_t step = 0;
  double renewed = 0;  // in seconds, by the file system's clock
  int crashes = 0;     // in a row, since the newest checkpoint
};

/// Crashes are counted only if `newest_checkpoint` is given. It is called only after a crash, since
/// it may have to list a folder.
LeaseView newest_lease(const std::filesystem::path& leases, const Claimant& asker,
                       const std::function<std::string()>& newest_checkpoint = {});

/// The file in which a rank records that it was told to stop. A kill that follows is then no crash.
std::filesystem::path signal_note_in(const std::filesystem::path& leases, std::int64_t number,
                                     int rank);

/// Marks a lease as ended in good order, which also ends a row of crashes.
void mark_released(const std::filesystem::path& leases, std::int64_t number);

/// Renews itself while it exists. If it ends without release(), its holder counts as crashed.
class Lease {
 public:
  /// Returns null if anyone has claimed or renewed the lease since `seen`. Creates the folder.
  static std::unique_ptr<Lease> claim(const std::filesystem::path& leases, const LeaseView& seen,
                                      const Claimant& claimant, const LeaseTerms& terms);

  Lease(std::filesystem::path leases, std::int64_t number, double lifetime);

  std::int64_t number() const { return number_; }
  bool still_owned() const;
  /// Others see the step from the next renewal on.
  void set_step(std::int64_t step) { step_ = step; }
  void release() const;
  /// Releases it for others of the same job to try, as when the holder's GPU has failed.
  void hand_back() const;

 private:
  void renew() const;

  std::filesystem::path leases_;
  std::int64_t number_;
  std::atomic<std::int64_t> step_ = 0;
  Periodic renewal_;
};

}  // namespace posweep
