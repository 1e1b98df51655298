#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "datasets/dataset.h"
#include "support/options.h"
#include "support/random.h"

namespace posweep {

/// One problem, as a row. A token is an index into the task's symbols.
struct Example {
  std::vector<std::int64_t> inputs;
  std::vector<std::int64_t> targets;
  std::vector<std::vector<std::int64_t>> positions;  // [streams, inputs], if the task has ids

  /// Appends an input, and what is to be predicted there.
  void add(std::int64_t input, std::int64_t target = kIgnoredTarget) {
    inputs.push_back(input);
    targets.push_back(target);
  }
  /// Appends tokens that are each the target of the input before. The last is only a target.
  void answer(const std::vector<std::int64_t>& tokens) {
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      targets.back() = tokens[i];
      if (i + 1 < tokens.size()) {
        add(tokens[i]);
      }
    }
  }
};

/// Which problem to make.
struct Draw {
  RandomKey key;
  std::int64_t min_size = 0;
  std::int64_t max_size = 0;
  std::size_t condition = 0;        // of Generator::conditions()
  std::optional<RandomKey> starts;  // of position ids; without it they start at 1

  std::int64_t size(std::int64_t which = 0) const {
    return min_size + key.with("size").below(max_size - min_size + 1, which);
  }
};

/// What tells one task from another. A file per task defines it, and the table in task_source.cpp
/// lists them.
class Generator {
 public:
  virtual ~Generator() = default;

  /// A character per token. The first fills up short rows.
  virtual std::string symbols() const = 0;
  /// The most inputs that a problem of this size has.
  virtual std::int64_t row_length(std::int64_t size) const = 0;
  virtual Example make(const Draw& draw) const = 0;
  /// Its options as text, which a run's id hashes.
  virtual std::string identity() const = 0;

  /// Kinds of problems to test on. The first, which has no name, is that of training.
  virtual std::vector<std::string> conditions() const { return {""}; }

  virtual std::int64_t position_streams() const { return 0; }
  virtual std::int64_t max_position() const { return 0; }
  /// The largest size that those ids can number.
  virtual std::optional<std::int64_t> largest_size() const { return {}; }
};

/// Reads a task's own options.
using ReadGenerator = std::unique_ptr<Generator>(Options& options);
ReadGenerator read_addition, read_multiplication, read_minesweeper, read_flip_flop, read_counting,
    read_copy, read_reverse, read_recall, read_passkey;

/// Returns `count` symbols that have no meaning and are not ASCII. There are 20,000.
std::string item_symbols(std::int64_t count);

}  // namespace posweep
