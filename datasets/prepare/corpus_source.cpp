#include "datasets/prepare/corpus_source.h"

#include <fmt/format.h>

#include <algorithm>
#include <system_error>

#include "datasets/prepare/build.h"
#include "datasets/prepare/once.h"
#include "datasets/prepare/prepared.h"
#include "support/files.h"
#include "support/progress.h"
#include "support/text.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

// inspect() tokenizes a small corpus whole, and only the start of any other.
constexpr std::int64_t kSmallSource = std::int64_t{16} << 20U;
constexpr std::int64_t kSampleOfLarge = std::int64_t{1} << 18U;

DatasetFacts facts_of(const Corpus& corpus) {
  return {.vocabulary_size = corpus.vocabulary_size,
          .train_tokens = corpus.splits[Split::train].count,
          .valid_tokens = corpus.splits[Split::valid].count,
          .fingerprint = corpus.splits[Split::train].fingerprint};
}

void check_length(const CorpusSpec& spec, const DatasetFacts& facts, std::int64_t length) {
  if (facts.train_tokens <= length || facts.valid_tokens < 2) {
    spec.reject(fmt::format(
        "is too short: it has {} training and {} validation tokens, and length {} needs {} and 2; "
        "add text{}",
        facts.train_tokens, facts.valid_tokens, length, length + 1,
        facts.train_tokens <= length ? " or shorten seq_lens" : " or hold out more of it"));
  }
}

bool is_on_disk(const CorpusSpec& spec) {
  const auto all_there = [](const std::vector<SourceFile>& files) {
    return std::ranges::all_of(files,
                               [](const SourceFile& file) { return file.on_disk().has_value(); });
  };
  return all_there(spec.tokenizer.files) && std::ranges::all_of(spec.files.values, all_there);
}

std::int64_t estimated_vocabulary(const CorpusSpec& spec) {
  const TokenizerChoice& tokenizer = spec.tokenizer;
  if (spec.vocabulary_size) {
    return *spec.vocabulary_size;
  }
  if (tokenizer.vocabulary_builder()) {
    const std::int64_t guess = tokenizer.kind == "word" ? 100'000 : 256;
    return spec.expected_vocabulary > 0 ? spec.expected_vocabulary : guess;
  }
  const bool to_download = !tokenizer.files.empty() && !tokenizer.files.front().url.empty();
  return to_download ? kGpt2Vocabulary : tokenizer.load()->vocabulary_size();
}

DatasetFacts estimate(const CorpusSpec& spec) {
  const std::int64_t tokens = spec.estimated_tokens(Split::train);
  const std::int64_t held = spec.held_out(tokens);
  return {.vocabulary_size = estimated_vocabulary(spec),
          .train_tokens = tokens - held,
          .valid_tokens = held + spec.estimated_tokens(Split::valid)};
}

/// Says where the data goes, and stops if it clearly cannot fit.
void announce(const CorpusSpec& spec, const fs::path& folder, const fs::path& work) {
  const auto needed = static_cast<double>(spec.estimated_bytes(estimated_vocabulary(spec)));
  say(fmt::format("{}: preparing{} in {}", spec.name,
                  needed > 0 ? " about " + human_bytes(needed) : "", folder.string()));
  const auto free = static_cast<double>(fs::space(work).available);
  // Unfinished work, in the whole cache, is mostly this dataset's and is part of what it needs.
  double begun = 0;
  for (const fs::path& root : {prepared_root(), downloads_root()}) {
    std::error_code absent;
    for (const fs::directory_entry& entry : fs::directory_iterator(root, absent)) {
      begun += is_unfinished(entry.path()) ? static_cast<double>(folder_bytes(entry.path())) : 0;
    }
  }
  constexpr double kEstimateMargin = 0.8;
  if (free + begun < kEstimateMargin * needed) {
    throw std::system_error(
        std::make_error_code(std::errc::no_space_on_device),
        fmt::format("dataset {} needs about {}, but {} has {} free; set POSWEEP_CACHE to a larger "
                    "disk, or set max_tokens or keep_downloads: false",
                    quote(spec.name), human_bytes(needed), cache_folder().string(),
                    human_bytes(free)));
  }
}

void report_repairs(const CorpusSpec& spec, const fs::path& folder) {
  const Config notes = read_manifest(folder).at("notes");
  const auto count = [&](const char* key) { return notes.at(key).as_integer(key); };
  if (count("empty_documents") + count("excluded_documents") > 0) {
    say(fmt::format("{}: kept {} documents, and left out {} empty and {} excluded ones", spec.name,
                    count("documents"), count("empty_documents"), count("excluded_documents")));
  }
  if (count("copied_tokens") > 0) {
    say(fmt::format(
        "{}: left {} documents and {} passages out of training ({} tokens), as copies of held-out "
        "text",
        spec.name, count("copied_documents"), count("copied_passages"), count("copied_tokens")));
  }
  if (count("replaced_sequences") > 0) {
    warn(fmt::format("{}: replaced {} invalid UTF-8 sequences or lone surrogates with U+FFFD",
                     spec.name, count("replaced_sequences")));
  }
}

class CorpusSource final : public DatasetSource {
 public:
  CorpusSource(CorpusSpec spec, Config resolved, std::function<void(CorpusSpec&)> find_files)
      : spec_(std::move(spec)),
        resolved_(std::move(resolved)),
        find_files_(std::move(find_files)) {}

  std::string name() const override { return spec_.name; }
  Config resolved() const override { return resolved_; }

  DatasetFacts inspect(std::int64_t length) const override {
    const CorpusSpec spec = current_spec();
    const fs::path folder = prepared_root() / spec.key();
    const DatasetFacts facts =
        fs::exists(folder) ? facts_of(open_prepared(folder)) : inspect_unprepared(spec);
    if (facts.fingerprint) {
      check_length(spec, facts, length);
    }
    return facts;
  }

  std::shared_ptr<const Dataset> prepare(std::int64_t length, int threads) const override {
    const CorpusSpec spec = current_spec();
    const std::string key = spec.key();
    const fs::path folder = prepared_root() / key;
    produce_once(folder, [&](const fs::path& work) {
      announce(spec, folder, work);
      check_length(spec, facts_of(build_corpus(spec, work, threads)), length);
      if (spec.key() != key) {
        spec.reject("has a file that changed while it was read; run this again");
      }
      report_repairs(spec, work);
    });
    Corpus corpus = open_prepared(folder);
    check_length(spec, facts_of(corpus), length);
    for (const Split split : kSplits) {
      corpus.splits[split].cut_short =
          !spec.files[split].empty() && corpus.splits[split].count >= spec.token_limit(split);
    }
    return dataset_from_corpus(std::move(corpus));
  }

 private:
  CorpusSpec current_spec() const {
    CorpusSpec spec = spec_;
    find_files_(spec);
    return spec;
  }

  static DatasetFacts inspect_unprepared(const CorpusSpec& spec) {
    DatasetFacts facts = estimate(spec);
    if (is_on_disk(spec)) {
      const bool small = spec.source_bytes() <= kSmallSource;
      const CorpusSample sample = sample_corpus(spec, small ? kSmallSource : kSampleOfLarge);
      if (sample.whole && small) {
        facts = facts_of(sample.corpus);
      }
    }
    // Never 0, which would say that it is prepared.
    facts.bytes_to_prepare = std::max<std::int64_t>(1, spec.estimated_bytes(facts.vocabulary_size));
    return facts;
  }

  CorpusSpec spec_;
  Config resolved_;
  std::function<void(CorpusSpec&)> find_files_;
};

}  // namespace

std::shared_ptr<const DatasetSource> corpus_source(CorpusSpec spec, Config resolved,
                                                   std::function<void(CorpusSpec&)> find_files) {
  return std::make_shared<CorpusSource>(std::move(spec), std::move(resolved),
                                        std::move(find_files));
}

}  // namespace posweep
