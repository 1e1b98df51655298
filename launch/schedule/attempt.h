#pragma once

#include <string>

#include "launch/schedule/queue.h"
#include "launch/schedule/scheduler.h"

namespace posweep {

/// Trains a claimed run as far as it goes, says how that ended and releases it. Collective over
/// `group`, of which only rank 0 has the `claim`. False if a GPU of the group no longer works.
bool attempt_run(const JobContext& context, const Assignment& assignment, const std::string& name,
                 Communicator& group, const Claim* claim);

}  // namespace posweep
