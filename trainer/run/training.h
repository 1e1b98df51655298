#pragma once

#include "dist/tensors/process_group.h"
#include "trainer/device/device.h"
#include "trainer/run/run_writer.h"

namespace posweep {

/// One attempt at a run: from its newest checkpoint to its end, or to a request to stop.
/// `state` comes as it was stored, and follows the run. Every rank of the group calls this.
void train_attempt(const RunRequest& request, const Device& device, ProcessGroup group,
                   RunWriter& writer, RunState& state);

}  // namespace posweep
