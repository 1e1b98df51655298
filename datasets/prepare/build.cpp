#include "datasets/prepare/build.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "datasets/formats/read.h"
#include "datasets/prepare/copies.h"
#include "datasets/prepare/prepared.h"
#include "datasets/prepare/token_writer.h"
#include "support/files.h"
#include "support/progress.h"
#include "support/text.h"
#include "support/yaml.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

constexpr std::int64_t kNoLimit = std::numeric_limits<std::int64_t>::max();
constexpr const char* kStateFile = "state.json";
constexpr const char* kWithoutCopies = "without-copies";
constexpr std::int64_t kTextBetweenSaves = std::int64_t{64} << 20U;
constexpr std::int64_t kLargestHashInSample = std::int64_t{64} << 20U;

class CountingSource final : public ByteSource {
 public:
  CountingSource(std::unique_ptr<ByteSource> source, std::int64_t& total)
      : source_(std::move(source)), total_(total) {}

  std::size_t read(char* data, std::size_t capacity) override {
    const std::size_t count = source_->read(data, capacity);
    total_ += static_cast<std::int64_t>(count);
    return count;
  }

 private:
  std::unique_ptr<ByteSource> source_;
  std::int64_t& total_;
};

/// Shows a VocabularyBuilder the text and separators that a TokenWriter will encode.
class VocabularySink final : public DocumentSink {
 public:
  VocabularySink(VocabularyBuilder& builder, std::int64_t limit, std::function<void()> on_text)
      : builder_(builder), limit_(limit), on_text_(std::move(on_text)) {}

  void add_text(std::string_view text, std::string_view /*subset*/) override {
    if (text.empty() || full()) {
      return;
    }
    tokens_ += std::exchange(separator_due_, false) ? builder_.add("\n") : 0;
    tokens_ += builder_.add(text);
    bytes_ += std::ssize(text);
    line_ended_ = text.ends_with('\n');
    on_text_();
  }
  void end_document() override { separator_due_ = !line_ended_; }
  bool full() const override { return tokens_ > limit_; }

  std::int64_t text_limit() const { return full() ? bytes_ : kNoLimit; }

 private:
  VocabularyBuilder& builder_;
  std::int64_t limit_;
  std::function<void()> on_text_;
  std::int64_t tokens_ = 0;
  std::int64_t bytes_ = 0;
  bool line_ended_ = true;
  bool separator_due_ = false;
};

/// Counts lines as a TokenWriter does.
class LineCounter final : public DocumentSink {
 public:
  void add_text(std::string_view text, std::string_view /*subset*/) override {
    lines += std::ranges::count(text, '\n');
    line_open_ = text.empty() ? line_open_ : !text.ends_with('\n');
  }
  void end_document() override { lines += std::exchange(line_open_, false) ? 1 : 0; }
  bool full() const override { return false; }

  std::int64_t lines = 0;

 private:
  bool line_open_ = false;
};

class Builder {
 public:
  /// An empty `work` builds in memory.
  Builder(const CorpusSpec& spec, fs::path work, int threads, std::int64_t cap)
      : spec_(spec), reading_(spec.reading), work_(std::move(work)), threads_(threads) {
    for (const Split split : kSplits) {
      token_limits_[split] = std::min(spec.token_limit(split), cap);
      text_limits_[split] = kNoLimit;
    }
  }

  CorpusSample build() {
    load_state();
    make_tokenizer();
    // The small splits go first, so that a fault in them shows at once.
    for (const Split split : {Split::valid, Split::test, Split::train}) {
      tokenize(split);
    }
    check_exclusions();
    check_fields();
    if (corpus_.subset_names == std::vector{std::string(kNoSubset)}) {
      corpus_.subset_names.clear();
    }
    CorpusSplit& train = corpus_.splits[Split::train];
    const std::int64_t held = spec_.held_out(train.count);
    // The start of a corpus does not tell what the whole holds out.
    if (spec_.drops_copies && whole_) {
      drop_held_out_copies(held);
    }
    if (held > 0) {
      train.count -= held;
      corpus_.splits[Split::valid] = {train.tokens, train.subset_marks, train.count, held};
    }
    corpus_.compute_fingerprints();
    if (!work_.empty()) {
      write_manifest(work_, corpus_, notes());
      remove_work_files();
    }
    return {std::move(corpus_), whole_};
  }

 private:
  void drop_held_out_copies(std::int64_t tail) {
    copies_ = drop_copies(corpus_, tail, lists_, work_.empty() ? "" : work_ / kWithoutCopies);
    if (copies_.nothing_else) {
      spec_.reject(
          "has nothing to train on but copies of its validation and test data; remove the repeats, "
          "or give it valid_files with other text");
    }
  }

  /// The state goes first, since a preparation that continues from it needs the other files.
  void remove_work_files() {
    fs::remove(work_ / kStateFile);
    lists_ = {};
    for (const Split split : kSplits) {
      fs::remove(documents_path(work_, split));
    }
    if (copies_.tokens > 0) {
      for (const auto path_in : {tokens_path, subsets_path}) {
        fs::rename(path_in(work_ / kWithoutCopies, Split::train), path_in(work_, Split::train));
      }
      fs::remove(work_ / kWithoutCopies);
    }
  }

  void load_state() {
    resumed_ = !work_.empty() && fs::exists(work_ / kStateFile);
    if (!work_.empty()) {
      remove_pending_files(work_);
    }
    if (!resumed_) {
      return;
    }
    const Config saved = load_yaml(work_ / kStateFile);
    for (const Config& name : saved.at("subsets").items()) {
      corpus_.subset_names.push_back(name.scalar());
    }
    std::int64_t tokens = 0;
    for (const Split split : kSplits) {
      states_[split] = StreamState::load(saved.at(split_name(split)));
      tokens += states_[split].tokens;
    }
    say(fmt::format("{}: continuing after {} tokens", spec_.name,
                    human_count(static_cast<double>(tokens))));
  }

  /// Stores the point from which a killed preparation continues. Call TokenWriter::sync first.
  void save_state(Split split, const TokenWriter& writer) {
    states_[split] = writer.state();
    if (work_.empty()) {
      return;
    }
    Config saved = Config::map({{"subsets", text_list(corpus_.subset_names)}});
    for (const Split each : kSplits) {
      saved.set(split_name(each), states_[each].saved());
    }
    write_file(work_ / kStateFile, saved.json());
    for (const SourceFile* file : std::exchange(spent_downloads_, {})) {
      file->remove_download();
    }
  }

  void make_tokenizer() {
    const std::unique_ptr<VocabularyBuilder> builder = spec_.tokenizer.vocabulary_builder();
    corpus_.tokenizer = builder ? learn_vocabulary(*builder) : spec_.tokenizer.load();
    const std::int64_t needed = corpus_.tokenizer ? corpus_.tokenizer->vocabulary_size() : 0;
    corpus_.vocabulary_size = spec_.vocabulary_size.value_or(needed);
    if (corpus_.vocabulary_size < needed) {
      spec_.reject(
          fmt::format("has vocabulary_size {}, but its tokenizer has {} ids; remove "
                      "vocabulary_size",
                      corpus_.vocabulary_size, needed));
    }
    const std::int64_t ids = corpus_.tokenizer ? needed : corpus_.vocabulary_size;
    if (const auto id = spec_.tokenizer.end_of_text_id(corpus_.tokenizer.get(), ids)) {
      corpus_.name_end_of_text(*id);
    }
    reading_.takes_text = corpus_.tokenizer != nullptr;
    if (!corpus_.tokenizer || corpus_.tokenizer->kind() == "bpe") {
      reading_.id_limit = ids;
    }
  }

  std::shared_ptr<const Tokenizer> learn_vocabulary(VocabularyBuilder& builder) {
    for (const Split split : kSplits) {
      // Unseen words become <unk>, but every character needs an id.
      if (split != Split::train && spec_.tokenizer.kind == "word") {
        continue;
      }
      Progress progress(fmt::format("{}: finding the vocabulary", spec_.name));
      VocabularySink sink(builder, token_limits_[split], [&] { report(progress, split, 0); });
      for (std::size_t file = 0; file < spec_.files[split].size() && !sink.full(); ++file) {
        read(split, file, sink);
      }
      text_limits_[split] = sink.text_limit();
    }
    return builder.finish();
  }

  void read(Split split, std::size_t number, DocumentSink& sink) {
    const SourceFile& file = spec_.files[split][number];
    bytes_read_ = number == 0 ? 0 : bytes_read_;
    const std::int64_t start = bytes_read_;
    const bool streamed = spec_.streams(file, split);
    const fs::path path = streamed ? fs::path() : file.fetch();
    if (!work_.empty() || file.bytes < kLargestHashInSample) {
      file.check_hash();
    }
    auto source = streamed ? file.stream() : open_file(path);
    met_records_ |=
        read_documents({std::make_unique<CountingSource>(std::move(source), bytes_read_),
                        streamed ? file.url.substr(0, file.url.find('?')) : path.string()},
                       path, file.members, reading_, rows_, sink);
    bytes_read_ = start + file.bytes;
  }

  void report(Progress& progress, Split split, std::int64_t tokens) const {
    if (work_.empty() || !progress.due()) {
      return;
    }
    const auto total = static_cast<double>(bytes_before(split, spec_.files[split].size()));
    const double of_limit = static_cast<double>(tokens) / static_cast<double>(token_limits_[split]);
    const double of_files = total > 0 ? static_cast<double>(bytes_read_) / total : 0;
    progress.update(std::min(1.0, std::max(of_limit, of_files)), total > 0 ? 1 : 0,
                    tokens > 0 ? human_count(static_cast<double>(tokens)) + " tokens" : "");
  }

  std::int64_t bytes_before(Split split, std::size_t number) const {
    std::int64_t bytes = 0;
    for (const SourceFile& file : std::span(spec_.files[split]).first(number)) {
      bytes += file.bytes;
    }
    return bytes;
  }

  void tokenize(Split split) {
    Progress progress(fmt::format("{}: tokenizing {}", spec_.name, split_name(split)));
    const auto on_progress = [&](TokenWriter& writer, bool between_documents) {
      report(progress, split, writer.state().tokens);
      if (between_documents && save_due(split, writer)) {
        writer.sync();
        save_state(split, writer);
      }
    };
    TokenWriter writer(corpus_,
                       {work_, split, token_limits_[split], text_limits_[split], threads_,
                        spec_.drops_copies, on_progress},
                       states_[split]);
    const std::vector<SourceFile>& files = spec_.files[split];
    bytes_read_ = bytes_before(split, writer.state().files);
    while (writer.state().closed == 0 && writer.state().files < std::ssize(files) &&
           !writer.full()) {
      const SourceFile& file = files[writer.state().files];
      read(split, writer.state().files, writer);
      writer.end_file();
      if (!spec_.keep_downloads) {
        spent_downloads_.push_back(&file);
      }
      if (writer.between_documents() && (!file.url.empty() || save_due(split, writer))) {
        writer.sync();
        save_state(split, writer);
      }
    }
    writer.close();
    save_state(split, writer);
    corpus_.splits[split] = writer.finish();
    lists_[split] = writer.finish_list();
    excluded_.insert(writer.excluded_subsets().begin(), writer.excluded_subsets().end());
    check_lines(split);
    whole_ = whole_ && (!cut_short(split) || token_limits_[split] == spec_.token_limit(split));
  }

  bool save_due(Split split, const TokenWriter& writer) const {
    const StreamState& now = writer.state();
    return std::max(now.text_bytes - states_[split].text_bytes,
                    now.tokens - states_[split].tokens) >= kTextBetweenSaves;
  }

  bool cut_short(Split split) const { return states_[split].tokens >= token_limits_[split]; }

  /// Compares a split's lines with the published count, so that other text cannot pass under a
  /// built-in name. Under a token limit a local copy is still counted to its end. A download is
  /// not, since its hash was checked.
  void check_lines(Split split) {
    const std::int64_t expected = spec_.expected_lines[split];
    if (expected == 0 ||
        (cut_short(split) && (work_.empty() || !spec_.files[split].front().url.empty()))) {
      return;
    }
    LineCounter counter;
    for (std::size_t file = 0; cut_short(split) && file < spec_.files[split].size(); ++file) {
      read(split, file, counter);
    }
    if (const std::int64_t lines = cut_short(split) ? counter.lines : states_[split].lines;
        lines != expected) {
      spec_.reject(fmt::format(
          "has {} lines in its {} split, but {} gives {}; fetch the whole "
          "file, or list other text under files with a name of its own",
          expected, split_name(split), spec_.files[split].front().path.string(), lines));
    }
  }

  /// A misspelt name would silently leave its subset in.
  void check_exclusions() const {
    if (resumed_ || spec_.subsets_known ||
        std::ranges::any_of(kSplits, [&](Split split) { return cut_short(split); })) {
      return;
    }
    for (const std::string& name : reading_.exclude_subsets) {
      if (!excluded_.contains(name)) {
        spec_.reject(fmt::format("has no subset {} to exclude; check subset_field, or {}",
                                 quote(name), suggest(name, corpus_.subset_names)));
      }
    }
  }

  /// If no file has records, `text_field` and `subset_field` would be ignored in silence.
  void check_fields() const {
    if (const StreamState& train = states_[Split::train];
        met_records_ && train.tokens == 0 && train.empty_documents > 0) {
      spec_.reject(fmt::format("has no text: {} is empty in all {} records; check text_field",
                               quote(reading_.text_field), train.empty_documents));
    }
    const auto all_read = [&](Split split) {
      return states_[split].files == std::ssize(spec_.files[split]);
    };
    const bool text_field = reading_.text_field != ReadOptions().text_field;
    if ((text_field || !reading_.subset_field.empty()) && !met_records_ && !resumed_ &&
        std::ranges::all_of(kSplits, all_read)) {
      spec_.reject(
          fmt::format("sets {}, but none of its files was read as records; remove it, or set "
                      "format to jsonl, csv, parquet or arrow",
                      text_field ? "text_field" : "subset_field"));
    }
  }

  Config notes() const {
    Config notes = Config::map({{"name", Config::text(spec_.name)}});
    const auto total = [&](const char* key, std::int64_t StreamState::* field) {
      std::int64_t sum = 0;
      for (const StreamState& state : states_.values) {
        sum += state.*field;
      }
      notes.set(key, Config::integer(sum));
    };
    total("documents", &StreamState::documents);
    total("empty_documents", &StreamState::empty_documents);
    total("excluded_documents", &StreamState::excluded_documents);
    total("replaced_sequences", &StreamState::replaced);
    notes.set("copied_documents", Config::integer(copies_.documents));
    notes.set("copied_passages", Config::integer(copies_.passages));
    notes.set("copied_tokens", Config::integer(copies_.tokens));
    return notes;
  }

  const CorpusSpec& spec_;
  ReadOptions reading_;
  RowReader rows_;
  fs::path work_;
  int threads_;
  PerSplit<std::int64_t> token_limits_;
  PerSplit<std::int64_t> text_limits_;
  PerSplit<StreamState> states_;  // as last saved
  Corpus corpus_;
  PerSplit<SharedBytes> lists_;
  DroppedCopies copies_;
  std::set<std::string> excluded_;
  std::vector<const SourceFile*> spent_downloads_;
  std::int64_t bytes_read_ = 0;  // of the current split's files
  bool met_records_ = false;
  bool resumed_ = false;
  bool whole_ = true;
};

}  // namespace

Corpus build_corpus(const CorpusSpec& spec, const fs::path& work, int threads) {
  return Builder(spec, work, threads, kNoLimit).build().corpus;
}

CorpusSample sample_corpus(const CorpusSpec& spec, std::int64_t tokens) {
  return Builder(spec, {}, 1, tokens).build();
}

}  // namespace posweep
