#include <algorithm>
#include <stdexcept>

#include "datasets/blank_batch.h"
#include "datasets/corpus.h"
#include "datasets/shuffle.h"
#include "datasets/tokenizer.h"
#include "support/numbers.h"

namespace posweep {
namespace {

/// Counts as WikiText does: runs of characters between ASCII white space, plus one per line end.
class WordCounter {
 public:
  void add(std::string_view text) {
    for (const char c : text) {
      const bool space = is_ascii_space(c);
      words_ += c == '\n' || (!space && !in_word_) ? 1 : 0;
      in_word_ = !space;
    }
  }
  void end_word() { in_word_ = false; }
  std::int64_t words() const { return words_; }

 private:
  std::int64_t words_ = 0;
  bool in_word_ = false;
};

std::int64_t stride_of(const WindowPlan& plan) {
  if (plan.length < 1 || plan.stride < 0 || plan.stride > plan.length) {
    throw std::invalid_argument("a window needs a length, and a stride that does not exceed it");
  }
  return plan.stride == 0 ? plan.length : plan.stride;
}

class CorpusDataset final : public Dataset {
 public:
  explicit CorpusDataset(Corpus corpus) : corpus_(std::move(corpus)) {}

  std::int64_t vocabulary_size() const override { return corpus_.vocabulary_size; }
  std::string fingerprint() const override { return fingerprint(Split::train); }
  std::string fingerprint(Split split) const override { return corpus_.splits[split].fingerprint; }
  std::int64_t token_count(Split split) const override { return corpus_.splits[split].count; }
  bool is_cut_short(Split split) const override { return corpus_.splits[split].cut_short; }
  std::vector<std::string> subset_names() const override { return corpus_.subset_names; }
  std::shared_ptr<const Tokenizer> tokenizer() const override { return corpus_.tokenizer; }

  Batch training_batch(std::int64_t seed, std::int64_t length, std::int64_t first,
                       std::int64_t count) const override {
    const std::int64_t tokens = token_count(Split::train);
    if (length < 1 || tokens <= length || first < 0) {
      throw std::invalid_argument("the training split holds no such window");
    }
    // One window fewer than would fit leaves room for every offset, so that a token meets each
    // position over the epochs.
    const std::int64_t windows = std::max<std::int64_t>(1, (tokens - length) / length);
    const std::int64_t offsets = tokens - (windows * length);
    const RandomKey order = RandomKey(seed).with("data");
    Batch batch = new_batch(first, count, length);
    for (std::int64_t row = 0; row < count; ++row) {
      const RandomKey epoch = order.with((first + row) / windows);
      const std::int64_t window = shuffled((first + row) % windows, windows, epoch.with("order"));
      const std::int64_t start = epoch.with("offset").below(offsets) + (window * length);
      fill_row(batch, row, Split::train, start, length);
    }
    return batch;
  }

  std::int64_t window_count(Split split, const WindowPlan& plan) const override {
    const std::int64_t stride = stride_of(plan);
    const std::int64_t targets = target_count(split, plan.max_tokens);
    const std::int64_t after_first = std::max<std::int64_t>(0, targets - plan.length);
    return targets == 0 ? 0 : 1 + divide_up(after_first, stride);
  }

  Batch evaluation_batch(Split split, const WindowPlan& plan, std::int64_t first,
                         std::int64_t count) const override {
    if (first < 0 || (count > 0 && first + count > window_count(split, plan))) {
      throw std::out_of_range("the split holds no such window");
    }
    const std::int64_t stride = stride_of(plan);
    Batch batch = new_batch(first, count, plan.length);
    batch.subsets.assign(corpus_.subset_names.empty() ? 0 : count * plan.length, 0);
    for (std::int64_t row = 0; row < count; ++row) {
      const std::int64_t start = (first + row) * stride;
      const std::int64_t used = std::min(plan.length, target_count(split, plan.max_tokens) - start);
      fill_row(batch, row, split, start, used);
      if (start > 0) {
        std::fill_n(batch.targets.begin() + (row * plan.length), plan.length - stride,
                    kIgnoredTarget);
      }
      if (!batch.subsets.empty()) {
        const auto subsets = batch.subsets.begin() + (row * plan.length);
        corpus_.for_each_stretch(split, start + 1, start + 1 + used,
                                 [&](std::int64_t begin, std::int64_t end, int subset) {
                                   std::fill_n(subsets + (begin - start - 1), end - begin, subset);
                                 });
      }
    }
    return batch;
  }

  TextSize text_size(Split split, std::int64_t max_tokens, int subset) const override {
    if (!corpus_.tokenizer) {
      return {};
    }
    TextSize size;
    const auto add = [&](std::int64_t begin, std::int64_t end, int found) {
      if (subset < 0 || found == subset) {
        add_text_size(split, begin, end, size);
      }
    };
    corpus_.for_each_stretch(split, 1, 1 + target_count(split, max_tokens), add);
    // The word tokenizer drops spacing and rare words, so its loss is not one on the text's bytes.
    size.bytes = corpus_.tokenizer->kind() == "word" ? 0 : size.bytes;
    return size;
  }

 private:
  std::int64_t target_count(Split split, std::int64_t max_tokens) const {
    const std::int64_t all = std::max<std::int64_t>(0, token_count(split) - 1);
    return max_tokens > 0 ? std::min(all, max_tokens) : all;
  }

  Batch new_batch(std::int64_t first, std::int64_t count, std::int64_t length) const {
    Batch batch = blank_batch(first, count, length);
    if (const auto id = corpus_.end_of_text()) {
      batch.end_of_text = *id;
    }
    return batch;
  }

  void fill_row(Batch& batch, std::int64_t row, Split split, std::int64_t start,
                std::int64_t used) const {
    corpus_.read(split, start, std::span(batch.inputs).subspan(row * batch.length, used));
    corpus_.read(split, start + 1, std::span(batch.targets).subspan(row * batch.length, used));
  }

  void add_text_size(Split split, std::int64_t begin, std::int64_t end, TextSize& size) const {
    constexpr std::int64_t kBlock = 4096;
    const Tokenizer& tokenizer = *corpus_.tokenizer;
    const std::optional<std::uint32_t> separator = tokenizer.end_of_text();
    WordCounter counter;
    std::vector<std::int64_t> ids;
    for (; begin < end; begin += kBlock) {
      ids.resize(std::min(kBlock, end - begin));
      corpus_.read(split, begin, ids);
      for (const std::int64_t id : ids) {
        const std::string_view text = tokenizer.token_text(static_cast<std::uint32_t>(id));
        // A separator of one byte, such as a line feed, is also part of the text.
        if (id == separator && text.size() > 1) {
          counter.end_word();
          continue;
        }
        counter.add(text);
        size.bytes += std::ssize(text);
      }
    }
    size.words += counter.words();
  }

  Corpus corpus_;
};

}  // namespace

std::shared_ptr<const Dataset> dataset_from_corpus(Corpus corpus) {
  return std::make_shared<CorpusDataset>(std::move(corpus));
}

}  // namespace posweep
