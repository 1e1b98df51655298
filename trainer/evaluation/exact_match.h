#pragma once

#include <vector>

#include "datasets/task.h"
#include "trainer/evaluation/evaluation.h"

namespace posweep {

/// `exact_match`: the share of a task's problems that the model solves, with their size as
/// `eval_len`. One pass over question and answer tells what greedy decoding would.
std::vector<Metric> exact_matches(const Evaluation& evaluation, const TaskDataset& task);

}  // namespace posweep
