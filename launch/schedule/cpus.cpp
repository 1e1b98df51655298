#include "launch/schedule/cpus.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <sstream>

#include "dist/world.h"
#include "support/control_groups.h"
#include "support/files.h"
#include "support/numbers.h"
#include "support/process.h"
#include "support/progress.h"
#include "trainer/device/choice.h"

namespace posweep {
namespace {

/// The CPUs in the affinity mask of `process`; 0 means this process.
std::vector<int> allowed_cpus(pid_t process = 0) {
  constexpr std::size_t kSets = 16;  // of 1024 CPUs each
  std::vector<cpu_set_t> mask(kSets);
  const std::size_t bytes = kSets * sizeof(cpu_set_t);
  std::vector<int> cpus;
  if (::sched_getaffinity(process, bytes, mask.data()) == 0) {
    for (std::size_t cpu = 0; cpu < 8 * bytes; ++cpu) {
      if (CPU_ISSET_S(cpu, bytes, mask.data())) {
        cpus.push_back(static_cast<int>(cpu));
      }
    }
  }
  return cpus.empty() ? std::vector{0} : cpus;
}

/// Warns if the ranks on rank 0's host are bound to at most half of the available CPUs. The
/// affinity mask of the parent process, the MPI launcher, shows what is available.
void warn_of_idle_cpus(const std::vector<Placement>& ranks) {
  std::set<int> used;
  for (const Placement& placement : ranks) {
    if (placement.host == ranks[0].host) {
      used.insert(placement.cpus.begin(), placement.cpus.end());
    }
  }
  if (const std::size_t offered = allowed_cpus(::getppid()).size(); 2 * used.size() <= offered) {
    warn(
        fmt::format("the ranks are bound to {} of this host's {} CPUs, and leave the rest idle; "
                    "start mpirun with --bind-to none",
                    used.size(), offered));
  }
}

}  // namespace

Resources share_of_host(const std::vector<Placement>& ranks, std::size_t rank, double quota) {
  Resources resources{.local_ranks = 0};
  std::map<int, int> users;
  for (std::size_t other = 0; other < ranks.size(); ++other) {
    if (ranks[other].host == ranks[rank].host) {
      ++resources.local_ranks;
      resources.local_rank += other < rank ? 1 : 0;
      for (const int cpu : ranks[other].cpus) {
        ++users[cpu];
      }
    }
  }
  double share = 0;
  for (const int cpu : ranks[rank].cpus) {
    share += 1.0 / users[cpu];
  }
  resources.threads =
      std::max(1, static_cast<int>(std::min(share, quota / resources.local_ranks) + 1e-6));
  return resources;
}

int usable_cpus() { return share_of_host({{"", allowed_cpus()}}, 0, cpu_quota()).threads; }

Resources share_hosts(Communicator& world, int threads) {
  std::vector<Placement> ranks;
  for (const std::string& text :
       world.all_gather(fmt::format("{}\n{}", host_name(), fmt::join(allowed_cpus(), " ")))) {
    std::istringstream words(text);
    Placement& placement = ranks.emplace_back();
    std::getline(words, placement.host);
    for (int cpu = 0; words >> cpu;) {
      placement.cpus.push_back(cpu);
    }
  }
  const auto rank = static_cast<std::size_t>(world.rank());
  Resources resources = share_of_host(ranks, rank, cpu_quota());
  const std::vector<std::string> cards = world.all_gather(card_of(resources.local_rank).uuid);
  resources.gpu_sharers = static_cast<int>(std::ranges::count(cards, cards[rank]));
  const auto asked = threads > 0 ? threads : parse_integer(variable("OMP_NUM_THREADS")).value_or(0);
  if (asked > 0) {
    resources.threads = static_cast<int>(asked);
  }
  // Under Slurm the rest of the host may belong to other jobs.
  if (rank == 0 && find_launch() && variable("SLURM_JOB_ID").empty()) {
    warn_of_idle_cpus(ranks);
  }
  return resources;
}

}  // namespace posweep
