#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace posweep {

/// How far each call of score() has come. An evaluation makes the same calls each time, so one that
/// was interrupted goes on from here. Every rank holds the same.
struct ScoreJournal {
  struct Entry {
    std::int64_t rows = 0;
    std::vector<double> sums;
  };
  std::vector<Entry> entries;
  std::size_t calls = 0;  // so far, in this process
  std::function<void(const ScoreJournal&)> on_progress;

  /// `key` names the evaluation. The text is exact, and ends in its own hash.
  std::string text(const std::string& key) const;
  /// Leaves the journal empty if `text` is damaged or belongs to another evaluation.
  void read(const std::string& text, const std::string& key);
  std::int64_t rows() const;
};

}  // namespace posweep
