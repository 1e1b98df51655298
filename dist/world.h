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
  std::string size_variable;  // the environment variable that gave `size`
};

/// Empty where no launcher started this process, as in the batch script of a Slurm job.
std::optional<Launch> find_launch();

/// Opens the group of all launched processes, and loads MPI only if there are several. If
/// `expected` is above 0, it overrides the launcher's number of ranks.
std::unique_ptr<Communicator> open_world(int expected = 0);

/// Why that world is not the one that was launched or `expected`, with the fix; empty if it is.
std::string world_mismatch(const Communicator& world, int expected = 0);

}  // namespace posweep
