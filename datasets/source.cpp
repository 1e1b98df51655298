#include "datasets/source.h"

#include <fmt/format.h>

#include "datasets/prepare/build.h"
#include "datasets/prepare/file_patterns.h"
#include "datasets/prepare/once.h"
#include "datasets/prepare/prepared.h"
#include "support/files.h"
#include "support/options.h"
#include "support/text.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

constexpr PerSplit<const char*> kFileKeys{{"files", "valid_files", "test_files"}};

class TextSource final : public DatasetSource {
 public:
  TextSource(const Config& entry, const fs::path& base) {
    if (!entry.is_map()) {
      throw InputError(entry.where(), "a dataset is a map, as in {name: mine, files: corpus.txt}");
    }
    Options options(entry, "datasets");
    recipe_.where = entry.where();
    recipe_.name = options.text("name", "text", "what tables call the dataset");
    for (const Split split : kSplits) {
      if (const Config* given = options.take(kFileKeys[split], "files, folders or patterns")) {
        for (const Config& item : given->as_list()) {
          const fs::path path = fs::absolute(base / item.as_text(kFileKeys[split]));
          patterns_[split].push_back(Config::text(path.string()).located(item.where()));
        }
        options.record(kFileKeys[split], Config::list(patterns_[split]), {});
      }
    }
    recipe_.tokenizer.kind = options.choice("tokenizer", {"byte", "char"}, "how text is cut");
    recipe_.valid_fraction = options.optional_number(
        "valid_fraction", {.low = 0, .high = 1, .open_low = true, .open_high = true},
        "the last part of the tokens, held out for validation");
    options.finish();
    if (patterns_[Split::train].empty()) {
      recipe_.refuse("needs files");
    }
    resolved_ = options.resolved();
  }

  std::string name() const override { return recipe_.name; }
  Config resolved() const override { return resolved_; }

  DatasetFacts inspect(std::int64_t length) const override {
    const Recipe recipe = find_files();
    const fs::path folder = cache_folder() / "prepared" / recipe.key();
    const Corpus corpus = fs::exists(folder) ? open_prepared(folder) : build_corpus(recipe, {}, 1);
    check_length(corpus, length);
    return {.vocabulary_size = corpus.vocabulary_size,
            .train_tokens = corpus.splits[Split::train].count,
            .valid_tokens = corpus.splits[Split::valid].count,
            .bytes_to_prepare = fs::exists(folder) ? 0 : recipe.source_bytes(),
            .fingerprint = corpus.splits[Split::train].fingerprint};
  }

  std::shared_ptr<const Dataset> prepare(std::int64_t length, int threads) const override {
    const Recipe recipe = find_files();
    const fs::path folder = cache_folder() / "prepared" / recipe.key();
    produce_once(folder, [&](const fs::path& work) {
      check_length(build_corpus(recipe, work, threads), length);
    });
    Corpus corpus = open_prepared(folder);
    check_length(corpus, length);
    return dataset_from_corpus(std::move(corpus));
  }

 private:
  Recipe find_files() const {
    Recipe recipe = recipe_;
    for (const Split split : kSplits) {
      for (const Config& pattern : patterns_[split]) {
        const std::vector<fs::path> paths = matching_files(pattern.scalar());
        if (paths.empty()) {
          recipe.refuse("has no file at " + pattern.scalar());
        }
        for (const fs::path& path : paths) {
          recipe.files[split].push_back(
              {.path = path, .bytes = static_cast<std::int64_t>(fs::file_size(path))});
        }
      }
    }
    return recipe;
  }

  void check_length(const Corpus& corpus, std::int64_t length) const {
    if (corpus.splits[Split::train].count <= length || corpus.splits[Split::valid].count < 2) {
      recipe_.refuse(fmt::format(
          "is too short: it has {} training and {} validation tokens, and length {} needs {} and "
          "2; add text or shorten seq_lens",
          corpus.splits[Split::train].count, corpus.splits[Split::valid].count, length,
          length + 1));
    }
  }

  Recipe recipe_;
  PerSplit<std::vector<Config>> patterns_;
  Config resolved_;
};

}  // namespace

std::shared_ptr<const DatasetSource> read_dataset_source(const Config& entry,
                                                         const fs::path& base) {
  return std::make_shared<TextSource>(entry, base);
}

}  // namespace posweep
