#pragma once

#include <string>
#include <vector>

#include "dist/communicator.h"
#include "trainer/run/run.h"

namespace posweep {

/// Where one rank may run.
struct Placement {
  std::string host;
  std::vector<int> cpus;
};

/// A rank's share of its host: each CPU is divided among the ranks that may use it. `quota` is the
/// CPUs' worth of time that the host's ranks have together.
Resources share_of_host(const std::vector<Placement>& ranks, std::size_t rank, double quota);

/// The CPUs that this process can keep busy, under its affinity and its control group's quota.
int usable_cpus();

/// Collective: returns this rank's share of its host. The thread count is `threads` if above 0,
/// else OMP_NUM_THREADS if set, else the rank's share of the CPUs.
Resources share_hosts(Communicator& world, int threads);

}  // namespace posweep
