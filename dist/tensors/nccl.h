#pragma once

#include <memory>

#include "dist/tensors/collectives.h"

namespace posweep {

/// For a group in which each rank has a GPU of its own. Every rank calls this together.
std::unique_ptr<Collectives> nccl_collectives(Communicator& group, at::Device device,
                                              double timeout_seconds);

}  // namespace posweep
