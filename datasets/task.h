#pragma once

#include <cstdint>
#include <optional>

#include "datasets/dataset.h"

namespace posweep {

/// A generated task, found by dynamic_cast. A row is one problem, filled up on the right, and only
/// its answers are targets.
class TaskDataset : public Dataset {
 public:
  /// Of coupled position ids (Cho et al. 2024); 0 where it has none. In Batch::positions, 0 stands
  /// for the start mark, the end mark and the filling.
  virtual std::int64_t position_streams() const = 0;
  /// No position id exceeds it.
  virtual std::int64_t max_position() const = 0;

  virtual std::int64_t largest_training_size() const = 0;
  /// The largest whose ids fit below max_position(), where there are ids.
  virtual std::optional<std::int64_t> largest_size() const = 0;
  /// Kinds of problems to test on. The first, which has no name, is that of training.
  virtual std::vector<std::string> conditions() const = 0;

  /// For accuracy by size: problems `first` to `first + count` of an endless list with exactly this
  /// size, their ids starting at 1, in rows as long as the size may need. A size beyond
  /// largest_size() is an InputError.
  virtual Batch problems_of_size(std::int64_t size, std::int64_t first, std::int64_t count,
                                 std::size_t condition = 0) const = 0;
};

}  // namespace posweep
