#include "trainer/run/position_ids.h"

#include <fmt/format.h>

#include "datasets/task.h"

namespace posweep {

void check_position_ids(const RunSpec& spec, const Dataset* dataset) {
  if (!spec.position_id_limits) {
    return;
  }
  const PositionIdLimits& limits = *spec.position_id_limits;
  const auto* task = dynamic_cast<const TaskDataset*>(dataset);
  if (task == nullptr || task->position_streams() == 0) {
    throw InputError(
        "position coupling needs a dataset that numbers its tokens, and this one has no position "
        "ids; use a generated task such as addition, or another encoding");
  }
  const std::int64_t streams = task->position_streams();
  if (limits.streams > 0 && limits.streams != streams) {
    throw InputError(fmt::format(
        "the encoding has {} tables, but the dataset has {} of position ids; set tables to {}",
        limits.streams, streams == 1 ? "one stream" : fmt::format("{} streams", streams), streams));
  }
  if (const std::int64_t largest = task->max_position(); largest > limits.largest) {
    throw InputError(
        fmt::format("the dataset has position ids up to {}, but the encoding's table ends at {}; "
                    "raise the encoding's max_position to {}, or lower the dataset's, which "
                    "limits its operands' length",
                    largest, limits.largest, largest));
  }
}

}  // namespace posweep
