#pragma once

#include <deque>
#include <filesystem>
#include <future>
#include <map>
#include <optional>

#include "datasets/corpus.h"
#include "datasets/formats/documents.h"
#include "support/config.h"

namespace posweep {

/// What has been written of one stream of tokens: enough to continue it after a kill.
struct StreamState {
  std::int64_t files = 0;  // that were read to their end
  std::int64_t tokens = 0;
  std::int64_t marks = 0;
  std::int64_t last_subset = -1;
  std::int64_t trailing_separators = 0;
  std::int64_t documents = 0;
  std::int64_t empty_documents = 0;
  std::int64_t replaced = 0;

  Config saved() const;
  static StreamState load(const Config& saved);
};

/// Bytes that grow at the end: in a file or, where the path is empty, in memory.
class GrowingBytes {
 public:
  /// Keeps the first `size` bytes of an existing file.
  GrowingBytes(std::filesystem::path path, std::int64_t size);

  void append(std::string_view bytes);
  void sync() const;
  SharedBytes finish(std::int64_t size);

 private:
  std::filesystem::path path_;
  std::string memory_;
};

/// Tokenizes documents on several threads and writes the ids in order. The result does not depend
/// on the number of threads, and memory does not depend on the amount of text.
class TokenWriter final : public DocumentSink {
 public:
  struct Settings {
    std::filesystem::path folder;  // empty keeps the tokens in memory
    Split stream = Split::train;
    std::int64_t limit = 0;
    int threads = 1;
  };

  /// Adds the subsets that it meets to `corpus`.
  TokenWriter(Corpus& corpus, Settings settings, StreamState state);

  void add_text(std::string_view text, std::string_view subset) override;
  void end_document() override;
  void add_ids(std::span<const std::uint32_t> ids) override;
  void count_replaced(std::int64_t count) override { state_.replaced += count; }
  bool full() const override { return state_.tokens > settings_.limit; }

  void end_file() { ++state_.files; }
  bool between_documents() const { return !in_document_; }
  /// Between documents: puts everything so far on the disk, so that state() describes the files.
  void sync();
  const StreamState& state() const { return state_; }
  CorpusSplit finish();

 private:
  /// Part of one document. `end` counts bytes of a Chunk's text, and later its ids.
  struct Piece {
    std::size_t end = 0;
    int subset = 0;
    bool separated = false;
  };
  struct Chunk {
    std::string text;
    std::vector<Piece> pieces;
  };

  static Chunk encode(const Corpus& corpus, Chunk chunk);
  int subset_number(std::string_view name);
  void submit();
  void write(const Chunk& encoded);
  void drain(std::size_t keep);

  Corpus& corpus_;
  Settings settings_;
  StreamState state_;
  GrowingBytes tokens_;
  GrowingBytes marks_;
  std::map<std::string, int, std::less<>> subsets_;
  Chunk chunk_;
  std::size_t submit_at_;
  bool in_document_ = false;
  bool line_ended_ = false;
  std::deque<std::future<Chunk>> running_;
};

/// The subset of documents that name none.
inline constexpr std::string_view kNoSubset = "(none)";

}  // namespace posweep
