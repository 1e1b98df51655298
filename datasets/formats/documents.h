#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace posweep {

inline constexpr const char* kPileSubsetField = "meta.pile_set_name";

struct ReadOptions {
  std::string format = "auto";
  std::string records = "auto";
  std::string text_field = "text";
  std::string subset_field;  // empty: kPileSubsetField, where records have it
  std::vector<std::string> exclude_subsets;
  bool check_split_names = true;
  bool check_padding = true;
  bool takes_text = true;
  std::int64_t id_limit = 0;  // that ready-made ids must stay below; 0 where none are taken
};

/// Receives what a file holds.
class DocumentSink {
 public:
  virtual ~DocumentSink() = default;

  /// Continues the current document with valid UTF-8. `subset` is empty for none.
  virtual void add_text(std::string_view text, std::string_view subset) = 0;
  virtual void end_document() = 0;
  /// Ends a document that was a line or row of its file, as opposed to running text.
  virtual void end_record() { end_document(); }
  /// Ready-made tokens, and the end of their file.
  virtual void add_ids(std::span<const std::uint32_t> /*ids*/) {}
  virtual void end_ids() {}
  /// Notes invalid sequences that a reader replaced with U+FFFD.
  virtual void count_replaced(std::int64_t /*count*/) {}
  /// Notes a document that a reader left out for its subset.
  virtual void count_excluded(std::string_view /*subset*/) {}
  /// Once this holds, readers stop early.
  virtual bool full() const = 0;
};

/// Hands `sink` one whole document of valid UTF-8, unless its subset is excluded.
void add_document(std::string_view text, std::string_view subset, const ReadOptions& options,
                  DocumentSink& sink);

}  // namespace posweep
