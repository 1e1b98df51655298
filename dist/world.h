#pragma once

#include <memory>
#include <optional>
#include <string>

#include "dist/communicator.h"

namespace posweep {

/// What `mpirun` or `srun` told this process through its environment.
struct Launch {
  int rank = 0;
  int size = 1;               // 0 where the launcher does not say
  std::string size_variable;  // that `size` came from
};

/// Empty where no launcher started this process, as in the batch script of a Slurm job.
std::optional<Launch> find_launch();

/// All processes of this launch; MPI is loaded only for more than one. `expected` ranks, if above
/// 0, outrank what the launcher says.
std::unique_ptr<Communicator> open_world(int expected = 0);

/// Why that world is not the one that was launched or `expected`, with the fix; empty if it is.
std::string world_mismatch(const Communicator& world, int expected = 0);

}  // namespace posweep
