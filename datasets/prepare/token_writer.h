#pragma once

#include <deque>
#include <filesystem>
#include <functional>
#include <future>
#include <map>
#include <optional>
#include <set>

#include "datasets/appended_file.h"
#include "datasets/corpus.h"
#include "datasets/formats/documents.h"
#include "datasets/prepare/copies.h"
#include "support/config.h"

namespace posweep {

/// What has been written of one stream of tokens: enough to continue it after a kill.
struct StreamState {
  std::int64_t files = 0;              // that were read to their end
  std::int64_t documents_in_file = 0;  // of the next file, empty ones included
  std::int64_t closed = 0;             // 1 once the stream is complete
  std::int64_t tokens = 0;
  std::int64_t marks = 0;
  std::int64_t last_subset = -1;
  std::int64_t trailing_separators = 0;
  std::int64_t text_bytes = 0;
  std::int64_t lines = 0;
  std::int64_t documents = 0;
  std::int64_t empty_documents = 0;
  std::int64_t excluded_documents = 0;
  std::int64_t replaced = 0;
  std::int64_t listed = 0;  // ListedDocuments

  Config saved() const;
  static StreamState load(const Config& saved);
};

/// Bytes that grow at the end: in a file or, where the path is empty, in memory.
class GrowingBytes {
 public:
  /// Keeps the first `size` bytes of an existing file.
  GrowingBytes(const std::filesystem::path& path, std::int64_t size);

  void append(std::string_view bytes);
  void sync() const;
  SharedBytes finish(std::int64_t size);

 private:
  std::optional<AppendedFile> file_;
  std::string memory_;
};

/// Tokenizes documents on several threads and writes the ids in order. The result does not depend
/// on the number of threads, and memory does not depend on the amount of text.
class TokenWriter final : public DocumentSink {
 public:
  struct Settings {
    std::filesystem::path folder;  // empty keeps the tokens in memory
    Split stream = Split::train;
    std::int64_t token_limit = 0;
    std::int64_t text_limit = 0;  // bytes: a vocabulary made from the text covers no more
    int threads = 1;
    bool lists_documents = false;
    /// Called after each write, and told whether sync() may follow.
    std::function<void(TokenWriter&, bool between_documents)> on_progress;
  };

  /// Continues from `state`: the first documents that it is then given are skipped. Adds the
  /// subsets that it meets to `corpus`.
  TokenWriter(Corpus& corpus, Settings settings, StreamState state);

  void add_text(std::string_view text, std::string_view subset) override;
  void end_document() override;
  void end_record() override;
  void add_ids(std::span<const std::uint32_t> ids) override;
  void end_ids() override;
  void count_replaced(std::int64_t count) override;
  void count_excluded(std::string_view subset) override;
  bool full() const override;

  void end_file();
  bool between_documents() const { return !in_document_; }
  /// Between documents: puts everything so far on the disk, so that state() describes the files.
  void sync();
  /// Syncs, and computes the final state(). Store that before finish() cuts the files down to it.
  void close();
  CorpusSplit finish();
  SharedBytes finish_list();

  const StreamState& state() const { return state_; }
  const std::set<std::string, std::less<>>& excluded_subsets() const { return excluded_; }

 private:
  /// Part of one document. `end` counts bytes of a Chunk's text, and later its ids.
  struct Piece {
    std::size_t end = 0;
    int subset = 0;
    bool separated = false;
    bool is_last = false;
    bool is_record = false;
    TextHash hash;
  };
  struct Chunk {
    std::string text;
    std::vector<Piece> pieces;
    std::int64_t lines = 0;
  };

  Chunk encode(Chunk chunk) const;
  bool ignoring() const;
  int subset_number(std::string_view name);
  void close_document();
  void list_document(std::int64_t end, bool is_record, bool separated);
  void submit();
  void write(const Chunk& encoded);
  void drain(std::size_t keep);

  Corpus& corpus_;
  Settings settings_;
  StreamState state_;
  GrowingBytes tokens_;
  GrowingBytes marks_;
  GrowingBytes list_;
  std::string unwritten_list_;
  std::vector<TextHash> hashes_;  // by id; empty unless documents are listed
  TextHash document_hash_;        // of what has been written of the current document
  bool ids_have_separator_ = false;
  std::map<std::string, int, std::less<>> subsets_;
  std::set<std::string, std::less<>> excluded_;
  std::uint32_t separator_;
  std::int64_t documents_to_skip_;
  Chunk chunk_;
  std::size_t submit_at_;
  bool in_document_ = false;
  bool line_ended_ = false;
  bool wrote_ = false;                      // since the last end of a document
  std::deque<std::future<Chunk>> running_;  // It comes last, so that its threads end first.
};

/// The subset of documents that name none.
inline constexpr std::string_view kNoSubset = "(none)";

}  // namespace posweep
