#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace posweep {

struct ReadOptions {
  std::string format = "auto";
  std::string records = "auto";
  std::string text_field = "text";
  std::string subset_field;  // empty: The Pile's, where records have it
  std::vector<std::string> exclude_subsets;
  std::int64_t vocabulary_size = 0;  // that ready-made ids must stay below
};

/// Receives what a file holds.
class DocumentSink {
 public:
  virtual ~DocumentSink() = default;

  /// Continues the current document with valid UTF-8. `subset` is empty for none.
  virtual void add_text(std::string_view text, std::string_view subset) = 0;
  virtual void end_document() = 0;
  /// Ready-made tokens.
  virtual void add_ids(std::span<const std::uint32_t> ids) = 0;
  /// Notes invalid sequences that a reader replaced with U+FFFD.
  virtual void count_replaced(std::int64_t count) = 0;
  /// Once this holds, readers stop early.
  virtual bool full() const = 0;
};

}  // namespace posweep
