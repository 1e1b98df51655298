#pragma once

#include "dist/failure_sync.h"
#include "dist/tensors/collectives.h"

namespace posweep {

/// The ranks of a run, as its parts use them.
struct ProcessGroup {
  Communicator& communicator;
  Collectives& collectives;
  FailureSync& failures;

  int rank() const { return communicator.rank(); }
  int size() const { return communicator.size(); }
};

}  // namespace posweep
