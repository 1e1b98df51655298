#pragma once

#include <cstdint>

#include "datasets/dataset.h"

namespace posweep {

/// A generated task with coupled position ids (Cho et al. 2024), found by dynamic_cast. A row is
/// one problem, filled up on the right, and only its answer and end mark are targets. Batches have
/// `positions`, in which 0 stands for the start mark, the end mark and the filling.
class TaskDataset : public Dataset {
 public:
  virtual std::int64_t position_streams() const = 0;
  /// No position id exceeds it.
  virtual std::int64_t max_position() const = 0;

  /// A problem's size is its operands' digits, or its board's side.
  virtual std::int64_t largest_training_size() const = 0;
  /// The largest whose ids fit below max_position().
  virtual std::int64_t largest_size() const = 0;

  /// For exact match by length: problems `first` to `first + count` of an endless list with exactly
  /// this size, their ids starting at 1, in rows just as long as they need. A problem is solved if
  /// the argmax is right at each of its targets. A size beyond largest_size() is an InputError.
  virtual Batch problems_of_size(std::int64_t size, std::int64_t first,
                                 std::int64_t count) const = 0;
};

}  // namespace posweep
