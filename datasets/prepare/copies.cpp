#include "datasets/prepare/copies.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <unordered_map>
#include <utility>

#include "datasets/prepare/prepared.h"
#include "datasets/prepare/token_writer.h"
#include "datasets/tokenizer.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

// Running text does not say where its documents end, so it is compared by passages. A passage is
// the fewest whole lines that have this many bytes other than white space, about a dozen words.
// Tokens depend on these numbers, so they never change.
constexpr std::int64_t kPassageBytes = 50;
// A passage that the held-out text has more often is a stock phrase, such as a licence's header.
constexpr int kMaxRepeats = 3;
// But if more than this many such passages are most of that text, it is repeated documents.
constexpr int kFewPhrases = 4;

constexpr std::int64_t kBlock = std::int64_t{1} << 20U;

/// A range of a split's tokens.
struct TokenRange {
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

/// Writes the training stream anew without some ranges. It writes nothing until one is dropped.
class Remainder {
 public:
  Remainder(const Corpus& corpus, fs::path folder) : corpus_(corpus), folder_(std::move(folder)) {}

  /// Ranges come in order. Returns false for one that overlaps the one before.
  bool drop(TokenRange range) {
    const bool apart = range.begin >= done_;
    keep_until(range.begin);
    done_ = range.end;
    return apart;
  }

  /// `trim` tokens are cut from the end.
  CorpusSplit finish(std::int64_t trim) {
    keep_until(corpus_.splits[Split::train].count);
    const std::int64_t count = std::max<std::int64_t>(0, kept_ - trim);
    return {.tokens = tokens_->finish(count * token_width(corpus_.vocabulary_size)),
            .subset_marks = marks_->finish(mark_bytes_),
            .count = count};
  }

 private:
  void keep_until(std::int64_t end) {
    if (!tokens_) {
      if (!folder_.empty()) {
        fs::create_directory(folder_);
      }
      tokens_.emplace(folder_.empty() ? "" : tokens_path(folder_, Split::train), 0);
      marks_.emplace(folder_.empty() ? "" : subsets_path(folder_, Split::train), 0);
    }
    const CorpusSplit& train = corpus_.splits[Split::train];
    const int width = token_width(corpus_.vocabulary_size);
    while (done_ < end) {
      const std::int64_t size = std::min(kBlock, end - done_);
      corpus_.for_each_stretch(
          Split::train, done_, done_ + size,
          [&](std::int64_t begin, std::int64_t, int subset) { mark(begin - done_, subset); });
      tokens_->append(train.tokens.view().substr(done_ * width, size * width));
      train.tokens.release_pages();
      done_ += size;
      kept_ += size;
    }
  }

  void mark(std::int64_t offset, int subset) {
    if (subset != std::exchange(subset_, subset)) {
      const std::string bytes = subset_mark(kept_ + offset, subset);
      marks_->append(bytes);
      mark_bytes_ += std::ssize(bytes);
    }
  }

  const Corpus& corpus_;
  fs::path folder_;
  std::optional<GrowingBytes> tokens_;
  std::optional<GrowingBytes> marks_;
  std::int64_t done_ = 0;  // of the old tokens
  std::int64_t kept_ = 0;
  std::int64_t mark_bytes_ = 0;
  int subset_ = -1;
};

class CopySearch {
 public:
  CopySearch(Corpus& corpus, std::int64_t tail, const PerSplit<SharedBytes>& lists)
      : corpus_(corpus),
        lists_(lists),
        hashes_(token_hashes(corpus)),
        cut_(corpus.splits[Split::train].count - tail) {
    for (std::uint32_t id = 0; id < hashes_.size(); ++id) {
      ends_line_.push_back(corpus.tokenizer && corpus.tokenizer->token_text(id).find_first_of(
                                                   "\r\n") != std::string::npos);
    }
    bool has_running_text = false;
    for (const Split split : kSplits) {
      for_each_document(split, [&](TokenRange /*range*/, const ListedDocument& document) {
        has_running_text |= document.is_record == 0;
      });
    }
    for (const Split split : kSplits) {
      for_each_document(split, [&](TokenRange range, const ListedDocument& document) {
        hold_out(split, range, document, has_running_text);
      });
    }
    spares_stock_phrases_ = !is_mostly_repeats();
  }

  DroppedCopies drop(const fs::path& folder) {
    DroppedCopies dropped;
    Remainder remainder(corpus_, folder);
    std::int64_t last_separator = 0;  // 1 if the last document that stays ends in one
    std::int64_t trim = 0;
    for_each_document(Split::train, [&](TokenRange range, const ListedDocument& document) {
      const TokenRange trained{range.begin, std::min(range.end, cut_)};
      // The document in which the tail starts is among the held-out ones, and no copy of itself.
      const auto held = documents_.find(document.hash);
      if (range.begin < cut_ && held != documents_.end() &&
          held->second > (range.end > cut_ ? 1 : 0)) {
        remainder.drop(trained);
        ++dropped.documents;
        trim = trained.end == range.end ? last_separator : 0;
        return;
      }
      last_separator = document.separated;
      trim = 0;
      if (document.is_record == 0 || holds_running_text_) {
        for_each_passage(Split::train, trained, [&](TokenRange passage, std::uint64_t hash) {
          dropped.passages += is_copy(hash, document) && remainder.drop(passage) ? 1 : 0;
        });
      }
    });
    if (dropped.documents + dropped.passages > 0) {
      CorpusSplit& train = corpus_.splits[Split::train];
      dropped.tokens = train.count;
      train = remainder.finish(trim);
      dropped.tokens -= train.count;
      dropped.nothing_else = cut_ - dropped.tokens <= held_before_cut_;
    }
    return dropped;
  }

 private:
  struct Passage {
    int count = 0;
    bool in_running_text = false;
  };

  void hold_out(Split split, TokenRange range, const ListedDocument& document, bool by_passages) {
    const std::int64_t start = split == Split::train ? cut_ : 0;
    if (range.end <= start) {
      return;
    }
    if (document.hash != 0) {
      ++documents_[document.hash];
    }
    if (document.is_record != 0) {
      held_before_cut_ = std::max(held_before_cut_, start - range.begin);
    }
    for_each_passage(split, by_passages ? range : TokenRange(),
                     [&](TokenRange passage, std::uint64_t hash) {
                       if (passage.end > start) {
                         Passage& held = passages_[hash];
                         ++held.count;
                         held.in_running_text |= document.is_record == 0;
                         holds_running_text_ |= document.is_record == 0;
                         held_before_cut_ = std::max(held_before_cut_, start - passage.begin);
                       }
                     });
  }

  bool is_mostly_repeats() const {
    std::int64_t phrases = 0;
    std::int64_t repeated = 0;
    std::int64_t all = 0;
    for (const auto& [hash, passage] : passages_) {
      all += passage.count;
      if (passage.count > kMaxRepeats) {
        ++phrases;
        repeated += passage.count;
      }
    }
    return phrases > kFewPhrases && 2 * repeated > all;
  }

  /// Two records that share a passage are still two documents, so one side must be running text.
  bool is_copy(std::uint64_t passage, const ListedDocument& document) const {
    const auto held = passages_.find(passage);
    return held != passages_.end() &&
           (held->second.count <= kMaxRepeats || !spares_stock_phrases_) &&
           (document.is_record == 0 || held->second.in_running_text);
  }

  template <typename Visit>
  void for_each_document(Split split, const Visit& visit) {
    const std::int64_t count = corpus_.splits[split].count;
    std::string_view list = lists_[split].view();
    ListedDocument document;
    for (; !list.empty() && document.end < count; list.remove_prefix(sizeof(document))) {
      const std::int64_t begin = document.end;
      std::memcpy(&document, list.data(), sizeof(document));
      if (document.end > begin) {
        visit(TokenRange{begin, std::min(document.end, count)}, document);
      }
      note_reading(split, sizeof(document));
    }
  }

  /// Visits the passage that starts at each line. Blank lines belong to the line after them.
  template <typename Visit>
  void for_each_passage(Split split, TokenRange range, const Visit& visit) {
    std::deque<std::pair<std::int64_t, TextHash>> open;  // too short so far, with their starts
    TextHash line;
    std::int64_t line_start = range.begin;
    const auto end_line = [&](std::int64_t end) {
      open.emplace_back(std::exchange(line_start, end), TextHash());
      for (auto& [start, hash] : open) {
        hash.append(line);
      }
      line = {};
      for (; !open.empty() && open.front().second.size >= kPassageBytes; open.pop_front()) {
        visit(TokenRange{open.front().first, end}, open.front().second.value);
      }
    };
    std::vector<std::int64_t> ids;
    for (std::int64_t place = range.begin; place < range.end;) {
      ids.resize(std::min(kBlock / 64, range.end - place));
      corpus_.read(split, place, ids);
      note_reading(split, std::ssize(ids));
      for (const std::int64_t id : ids) {
        line.append(hashes_[id]);
        ++place;
        if (ends_line_[id] && line.size > 0) {
          end_line(place);
        }
      }
    }
    if (line.size > 0) {
      end_line(range.end - (ids.back() == corpus_.end_of_text() ? 1 : 0));
    }
  }

  /// Keeps the pages of mapped files from piling up in this process's memory.
  void note_reading(Split split, std::int64_t amount) {
    unreleased_ += amount;
    if (unreleased_ > kBlock) {
      unreleased_ = 0;
      lists_[split].release_pages();
      corpus_.splits[split].tokens.release_pages();
    }
  }

  Corpus& corpus_;
  const PerSplit<SharedBytes>& lists_;
  std::vector<TextHash> hashes_;                      // by id
  std::vector<bool> ends_line_;                       // by id
  std::int64_t cut_;                                  // where the tail starts
  std::unordered_map<std::uint64_t, int> documents_;  // how often each is held out
  std::unordered_map<std::uint64_t, Passage> passages_;
  bool holds_running_text_ = false;
  bool spares_stock_phrases_ = true;
  std::int64_t held_before_cut_ = 0;  // tokens of the record or passage in which the tail starts
  std::int64_t unreleased_ = 0;
};

}  // namespace

std::vector<TextHash> token_hashes(const Corpus& corpus) {
  constexpr std::uint64_t kBase = 0x9E3779B97F4A7C15;
  std::vector<TextHash> hashes(corpus.vocabulary_size);
  for (std::uint32_t id = 0; id < hashes.size(); ++id) {
    if (id == corpus.end_of_text()) {
      continue;
    }
    if (!corpus.tokenizer) {
      hashes[id] = {id + 1, kBase, 1};
      continue;
    }
    for (const char c : corpus.tokenizer->token_text(id)) {
      if (!is_ascii_space(c)) {
        hashes[id].append({static_cast<unsigned char>(c) + 1U, kBase, 1});
      }
    }
  }
  return hashes;
}

DroppedCopies drop_copies(Corpus& corpus, std::int64_t tail, const PerSplit<SharedBytes>& lists,
                          const fs::path& folder) {
  return CopySearch(corpus, tail, lists).drop(folder);
}

}  // namespace posweep
