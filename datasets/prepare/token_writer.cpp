#include "datasets/prepare/token_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "datasets/prepare/prepared.h"
#include "datasets/tokenizer.h"
#include "support/files.h"
#include "support/text.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

constexpr std::size_t kChunkBytes = std::size_t{1} << 19U;
constexpr std::size_t kMaxSubsets = 1000;
constexpr std::size_t kLongestSubsetName = 200;
constexpr int kMaxThreads = 32;  // One reader cannot feed more, and each takes memory.
constexpr std::int64_t kMarkBytes = sizeof(std::uint64_t);
constexpr std::int64_t kListedBytes = sizeof(ListedDocument);

constexpr auto kStateFields = std::to_array<std::pair<const char*, std::int64_t StreamState::*>>({
    {"files", &StreamState::files},
    {"documents_in_file", &StreamState::documents_in_file},
    {"closed", &StreamState::closed},
    {"tokens", &StreamState::tokens},
    {"marks", &StreamState::marks},
    {"last_subset", &StreamState::last_subset},
    {"trailing_separators", &StreamState::trailing_separators},
    {"text_bytes", &StreamState::text_bytes},
    {"lines", &StreamState::lines},
    {"documents", &StreamState::documents},
    {"empty_documents", &StreamState::empty_documents},
    {"excluded_documents", &StreamState::excluded_documents},
    {"replaced", &StreamState::replaced},
    {"listed", &StreamState::listed},
});

std::uint32_t separator_of(const Tokenizer* tokenizer) {
  if (tokenizer == nullptr) {
    return 0;
  }
  if (const auto id = tokenizer->end_of_text()) {
    return *id;
  }
  // A `char` vocabulary can lack the line feed only if no separator is ever kept.
  if (tokenizer->kind() == "char" && tokenizer->saved().find('\n') == std::string::npos) {
    return 0;
  }
  return tokenizer->encode("\n").back();
}

}  // namespace

Config StreamState::saved() const {
  Config map;
  for (const auto& [key, field] : kStateFields) {
    map.set(key, Config::integer(this->*field));
  }
  return map;
}

StreamState StreamState::load(const Config& saved) {
  StreamState state;
  for (const auto& [key, field] : kStateFields) {
    // Release 0.1 listed no documents.
    if (field != &StreamState::listed || saved.find(key) != nullptr) {
      state.*field = saved.at(key).as_integer(key);
    }
  }
  return state;
}

GrowingBytes::GrowingBytes(const fs::path& path, std::int64_t size) {
  if (!path.empty()) {
    if (size > 0 && (!fs::exists(path) || std::cmp_less(fs::file_size(path), size))) {
      throw InputError(path.string() + " lost tokens since an earlier attempt; run this again");
    }
    file_.emplace(path, size);
  }
}

void GrowingBytes::append(std::string_view bytes) {
  if (file_) {
    file_->append(bytes);
  } else {
    memory_ += bytes;
  }
}

void GrowingBytes::sync() const {
  if (file_) {
    sync_to_disk(file_->path());
  }
}

SharedBytes GrowingBytes::finish(std::int64_t size) {
  if (!file_) {
    memory_.resize(size);
    return SharedBytes::own(std::move(memory_));
  }
  fs::resize_file(file_->path(), size);
  sync();
  return SharedBytes::map(file_->path());
}

TokenWriter::TokenWriter(Corpus& corpus, Settings settings, StreamState state)
    : corpus_(corpus),
      settings_(std::move(settings)),
      state_(state),
      tokens_(settings_.folder.empty() ? "" : tokens_path(settings_.folder, settings_.stream),
              state.tokens * token_width(corpus.vocabulary_size)),
      marks_(settings_.folder.empty() ? "" : subsets_path(settings_.folder, settings_.stream),
             state.marks * kMarkBytes),
      list_(settings_.folder.empty() ? "" : documents_path(settings_.folder, settings_.stream),
            state.listed * kListedBytes),
      hashes_(settings_.lists_documents ? token_hashes(corpus) : std::vector<TextHash>()),
      separator_(separator_of(corpus.tokenizer.get())),
      documents_to_skip_(state.documents_in_file),
      submit_at_(kChunkBytes) {
  for (const std::string& name : corpus.subset_names) {
    subsets_.emplace(name, subsets_.size());
  }
}

int TokenWriter::subset_number(std::string_view name) {
  name = name.empty() ? kNoSubset : name;
  if (const auto known = subsets_.find(name); known != subsets_.end()) {
    return known->second;
  }
  if (subsets_.size() == kMaxSubsets || name.size() > kLongestSubsetName) {
    throw InputError(
        fmt::format("subsets may have at most {} names of {} bytes, which {} exceeds; "
                    "set subset_field to a field that groups documents",
                    kMaxSubsets, kLongestSubsetName, quote(name)));
  }
  corpus_.subset_names.emplace_back(name);
  return subsets_.emplace(name, subsets_.size()).first->second;
}

bool TokenWriter::full() const {
  return state_.tokens > settings_.token_limit || state_.text_bytes >= settings_.text_limit;
}

bool TokenWriter::ignoring() const {
  return documents_to_skip_ > 0 || state_.text_bytes >= settings_.text_limit;
}

void TokenWriter::add_text(std::string_view text, std::string_view subset) {
  if (text.empty() || ignoring()) {
    return;
  }
  if (!in_document_) {
    chunk_.pieces.push_back({.subset = subset_number(subset)});
    in_document_ = true;
  }
  chunk_.text += text;
  chunk_.pieces.back().end = chunk_.text.size();
  line_ended_ = text.ends_with('\n');
  state_.text_bytes += std::ssize(text);
  if (chunk_.text.size() >= submit_at_) {
    submit();
  }
}

void TokenWriter::end_document() {
  if (documents_to_skip_ > 0) {
    --documents_to_skip_;
    return;
  }
  ++state_.documents_in_file;
  if (!std::exchange(in_document_, false)) {
    ++state_.empty_documents;
    return;
  }
  ++state_.documents;
  state_.lines += line_ended_ ? 0 : 1;
  const Tokenizer& tokenizer = *corpus_.tokenizer;
  const bool by_line_feed = !tokenizer.end_of_text() || tokenizer.token_text(separator_) == "\n";
  chunk_.pieces.back().separated = !by_line_feed || !line_ended_;
  chunk_.pieces.back().is_last = true;
  if (std::exchange(wrote_, false)) {
    settings_.on_progress(*this, true);
  }
}

void TokenWriter::end_record() {
  if (in_document_) {
    chunk_.pieces.back().is_record = true;
  }
  end_document();
}

void TokenWriter::add_ids(std::span<const std::uint32_t> ids) {
  if (ignoring()) {
    return;
  }
  if (!chunk_.pieces.empty() || !running_.empty()) {  // text came before
    close_document();
    sync();
  }
  const std::optional<std::uint32_t> end_of_text = corpus_.end_of_text();
  for (std::size_t index = 0; settings_.lists_documents && index < ids.size(); ++index) {
    document_hash_.append(hashes_[ids[index]]);
    if (ids[index] == end_of_text) {
      ids_have_separator_ = true;
      list_document(state_.tokens + static_cast<std::int64_t>(index) + 1, true, false);
    }
  }
  write({.text = pack_tokens(ids, token_width(corpus_.vocabulary_size)),
         .pieces = {{.end = ids.size(), .subset = subset_number({})}}});
}

void TokenWriter::end_ids() {
  // A file without ids may follow text that is not yet written.
  if (!ignoring() && chunk_.pieces.empty() && running_.empty()) {
    list_document(state_.tokens, std::exchange(ids_have_separator_, false), false);
  }
}

void TokenWriter::list_document(std::int64_t end, bool is_record, bool separated) {
  if (!settings_.lists_documents) {
    return;
  }
  // How far running text is read beyond the limit depends on the threads. A record is read whole.
  const bool whole = is_record || end <= settings_.token_limit;
  const std::uint64_t hash = std::exchange(document_hash_, {}).value;
  const ListedDocument document{end, whole ? hash : 0, is_record ? 1 : 0, separated ? 1 : 0};
  unwritten_list_.append(reinterpret_cast<const char*>(&document), kListedBytes);
  ++state_.listed;
}

void TokenWriter::count_replaced(std::int64_t count) { state_.replaced += ignoring() ? 0 : count; }

void TokenWriter::count_excluded(std::string_view subset) {
  excluded_.emplace(subset);
  state_.excluded_documents += ignoring() ? 0 : 1;
}

void TokenWriter::end_file() {
  ++state_.files;
  state_.documents_in_file = 0;
}

void TokenWriter::close_document() {
  if (in_document_) {
    // No reader ended this document, so a resumed preparation could not start after it.
    wrote_ = false;
    end_document();
  }
}

TokenWriter::Chunk TokenWriter::encode(Chunk chunk) const {
  std::vector<std::uint32_t> ids;
  std::size_t start = 0;
  for (Piece& piece : chunk.pieces) {
    const std::string_view text = std::string_view(chunk.text).substr(start, piece.end - start);
    const std::size_t first = ids.size();
    corpus_.tokenizer->encode_into(text, ids);
    if (settings_.lists_documents) {
      TextHash hash;  // A local one stays in registers.
      for (const std::uint32_t id : std::span(ids).subspan(first)) {
        hash.append(hashes_[id]);
      }
      piece.hash = hash;
    }
    chunk.lines += std::ranges::count(text, '\n');
    if (piece.separated) {
      ids.push_back(separator_);
    }
    start = std::exchange(piece.end, ids.size());
  }
  chunk.text = pack_tokens(ids, token_width(corpus_.vocabulary_size));
  return chunk;
}

void TokenWriter::submit() {
  Chunk rest;
  if (in_document_) {
    const std::size_t start = chunk_.pieces.size() > 1 ? chunk_.pieces.rbegin()[1].end : 0;
    const std::size_t cut =
        start + corpus_.tokenizer->last_safe_cut(std::string_view(chunk_.text).substr(start));
    rest.text = chunk_.text.substr(cut);
    rest.pieces.push_back({.end = rest.text.size(), .subset = chunk_.pieces.back().subset});
    chunk_.pieces.back().end = cut;
  }
  // Doubling keeps text that offers no cut from being searched again and again.
  submit_at_ = std::max(kChunkBytes, 2 * rest.text.size());
  const int threads = std::min(settings_.threads, kMaxThreads);
  running_.push_back(std::async(threads > 1 ? std::launch::async : std::launch::deferred,
                                &TokenWriter::encode, this,
                                std::exchange(chunk_, std::move(rest))));
  drain(threads > 1 ? threads : 0);
}

void TokenWriter::drain(std::size_t keep) {
  while (running_.size() > keep) {
    write(running_.front().get());
    running_.pop_front();
  }
}

void TokenWriter::write(const Chunk& encoded) {
  std::string marks;
  std::size_t start = 0;
  for (const Piece& piece : encoded.pieces) {
    document_hash_.append(piece.hash);
    if (piece.is_last) {
      list_document(state_.tokens + static_cast<std::int64_t>(piece.end - start), piece.is_record,
                    piece.separated);
    }
    if (piece.end == start) {
      continue;
    }
    if (piece.subset != state_.last_subset && state_.tokens < settings_.token_limit) {
      marks += subset_mark(state_.tokens, piece.subset);
      ++state_.marks;
      state_.last_subset = piece.subset;
    }
    state_.tokens += static_cast<std::int64_t>(piece.end - start);
    state_.trailing_separators = piece.separated ? 1 : 0;
    start = piece.end;
  }
  state_.lines += encoded.lines;
  tokens_.append(encoded.text);
  marks_.append(marks);
  list_.append(std::exchange(unwritten_list_, {}));
  wrote_ = true;
  settings_.on_progress(*this, false);
}

void TokenWriter::sync() {
  submit();
  drain(0);
  tokens_.sync();
  marks_.sync();
  list_.sync();
}

void TokenWriter::close() {
  close_document();
  sync();
  // Separators stand only between documents, so that one file gives exactly its own tokens.
  state_.tokens = std::min(state_.tokens - state_.trailing_separators, settings_.token_limit);
  state_.trailing_separators = 0;
  state_.closed = 1;
}

CorpusSplit TokenWriter::finish() {
  return {.tokens = tokens_.finish(state_.tokens * token_width(corpus_.vocabulary_size)),
          .subset_marks = marks_.finish(state_.marks * kMarkBytes),
          .count = state_.tokens};
}

SharedBytes TokenWriter::finish_list() { return list_.finish(state_.listed * kListedBytes); }

}  // namespace posweep
