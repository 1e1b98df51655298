#pragma once

#include <string>

#include "trainer/run/run_spec.h"

// A run's id cannot hash the code of an encoding that was compiled into the user's own program. So
// such a run lists the programs that worked on it, as hashes with spaces between them.

namespace posweep {

/// The hash of this program's file; empty where all of the run's encoding is built in.
std::string program_of(const RunSpec& spec);

/// The programs that trained a checkpoint with this `execution`: "unknown" where it lists none.
std::string programs_in(const Config& execution);

/// The list `programs` once this program has worked on the run too.
std::string with_this_program(const std::string& programs, const RunSpec& spec);

}  // namespace posweep
