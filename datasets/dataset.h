#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace posweep {

class Tokenizer;

enum class Split : std::uint8_t { train, valid, test };

/// "train", "valid" or "test".
const char* split_name(Split split);

/// A target that counts in no loss.
inline constexpr std::int64_t kIgnoredTarget = -100;

/// Rows of equal length. The target at a place is what the model should predict there: the model
/// never shifts tokens.
struct Batch {
  std::int64_t rows = 0;
  std::int64_t length = 0;
  std::vector<std::int64_t> inputs;      // [rows, length]
  std::vector<std::int64_t> targets;     // [rows, length]; some may be kIgnoredTarget
  std::vector<std::int64_t> sample_ids;  // [rows]; they key the dropout masks
  std::vector<std::int64_t> positions;   // [streams, rows, length]; empty means 0, 1, 2, ...
  std::vector<std::int32_t> subsets;     // [rows, length], each target's; empty without subsets
  std::int64_t end_of_text = kIgnoredTarget;  // the token that ends a document, if any does
};

/// How a split is cut for evaluation. Every token but the split's first is a target exactly once,
/// whatever the length and stride, so all plans with one `max_tokens` score the same tokens.
struct WindowPlan {
  std::int64_t length = 0;
  /// Below `length`, windows slide: all but the first score only their last `stride` targets.
  std::int64_t stride = 0;
  /// Scores only the first so many targets; 0 for all.
  std::int64_t max_tokens = 0;
};

/// The size of the text behind a split's targets, for perplexity per word and bits per byte.
struct TextSize {
  std::int64_t words = 0;  // 0 where unknown
  std::int64_t bytes = 0;  // 0 where unknown
};

/// Data that is ready to train on. Every method may be called from several threads at once.
class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual std::int64_t vocabulary_size() const = 0;
  /// Differs whenever the vocabulary or any training token does; part of a run's id.
  virtual std::string fingerprint() const = 0;
  /// Differs whenever a token of that split does.
  virtual std::string fingerprint(Split split) const = 0;
  /// 0 for a split that the dataset lacks.
  virtual std::int64_t token_count(Split split) const = 0;
  /// Whether a token limit ended the split, so that it may lack some of its files' text.
  virtual bool is_cut_short(Split /*split*/) const { return false; }

  /// Samples `first` to `first + count` of an endless order that depends only on the dataset, the
  /// seed and the length. A sample's id is its place in that order.
  virtual Batch training_batch(std::int64_t seed, std::int64_t length, std::int64_t first,
                               std::int64_t count) const = 0;

  virtual std::int64_t window_count(Split split, const WindowPlan& plan) const = 0;
  /// Windows `first` to `first + count`, each with its number as sample id. A short last window
  /// is filled up on the right with token 0 and ignored targets.
  virtual Batch evaluation_batch(Split split, const WindowPlan& plan, std::int64_t first,
                                 std::int64_t count) const = 0;

  /// Of the targets that a plan with this `max_tokens` scores; with `subset`, of those in it.
  virtual TextSize text_size(Split split, std::int64_t max_tokens, int subset = -1) const = 0;
  /// The names that Batch::subsets index, such as The Pile's; most datasets have none.
  virtual std::vector<std::string> subset_names() const = 0;

  /// Null where the ids stand for no known text. See datasets/tokenizer.h.
  virtual std::shared_ptr<const Tokenizer> tokenizer() const { return nullptr; }
};

}  // namespace posweep
