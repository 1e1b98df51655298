#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "support/periodic.h"
#include "trainer/run/run_folder.h"

// Who may write to a run's folder. Each claim creates the next numbered file in its leases/, which
// only one process can do, and no file there is ever removed: so it takes no locks, and a holder
// knows that it was replaced by the next number's existence.

namespace posweep {

/// A run is given up after its processes died so often without getting any further.
inline constexpr int kMaxDeaths = 3;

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

/// A run's newest lease at one moment.
struct LeaseView {
  std::int64_t number = 0;  // 0 where the run was never claimed
  bool held = false;        // as far as can be told, by a live process
  bool silent = false;      // free only by its age, so a claim watches it first
  bool released = false;
  bool handed_back = false;  // released because the holder's GPU failed
  Claimant holder;
  std::int64_t ranks = 0;
  std::int64_t step = 0;
  double renewed = 0;  // in seconds, by the file system's clock
  int deaths = 0;      // in a row, since the newest checkpoint
};

LeaseView view_lease(const RunFolder& run, const Claimant& asker);

/// Where a rank records that it was told to stop, so that a kill which follows counts as no death.
std::filesystem::path signal_note(const RunFolder& run, std::int64_t lease_number, int rank);

/// Renews itself while it exists. If it ends without release(), its holder counts as having died.
class Lease {
 public:
  /// Null where anyone has claimed or renewed it since `seen`. Creates the run's folder.
  /// The lease expires `lifetime` seconds after its last renewal.
  static std::unique_ptr<Lease> claim(const RunFolder& run, const LeaseView& seen,
                                      const Claimant& claimant, int ranks, double lifetime);

  Lease(RunFolder run, std::int64_t number, double lifetime);

  std::int64_t number() const { return number_; }
  bool still_owned() const;
  /// For others to see, from the next renewal on.
  void set_step(std::int64_t step) { step_ = step; }
  void release() const;
  /// Releases it for others of the same job to try.
  void hand_back() const;

 private:
  void renew() const;

  RunFolder run_;
  std::int64_t number_;
  std::atomic<std::int64_t> step_ = 0;
  Periodic renewal_;
};

/// Lets a run that was given up be tried again.
void forgive_deaths(const RunFolder& run);

}  // namespace posweep
