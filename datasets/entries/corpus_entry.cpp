#include "datasets/entries/corpus_entry.h"

#include "datasets/prepare/corpus_source.h"
#include "datasets/prepare/prepared.h"
#include "support/numbers.h"

namespace posweep {

CorpusEntry::CorpusEntry(const Config& map, std::filesystem::path relative_to,
                         const std::string& default_tokenizer)
    : options(map, "datasets"), base(std::move(relative_to)) {
  spec.where = map.where();
  spec.name = options.text("name", "", "what tables call the dataset");
  if (options.has("type")) {
    options.text("type", "", "a built-in dataset");
  } else {
    options.take("type", "a built-in dataset");
  }
  const Config* given = options.take("tokenizer", "how text becomes tokens");
  tokenizer = resolve_tokenizer(given == nullptr ? Config::text(default_tokenizer) : *given, base);
  options.record("tokenizer", tokenizer, {});
  spec.vocabulary_size = options.optional_integer("vocabulary_size", Range::between(1, 1 << 24),
                                                  "for ready-made tokens, or to pad");
  if (tokenizer.scalar() == "none" && !spec.vocabulary_size) {
    options.reject("tokenizer", "is none, so vocabulary_size must say how many ids there are");
  }
  if (const Config* end = options.take("end_of_text", "the token between documents, or its id")) {
    const std::string name = end->is_scalar() ? end->scalar() : "";
    if (name.empty()) {
      options.reject("end_of_text", "must be an id, or a token's text in quotes, as in \"[EOS]\"");
    }
    const auto id = parse_integer(name);
    options.record("end_of_text", id ? Config::integer(*id) : Config::text(name), {});
    spec.tokenizer.end_of_text = *end;
  }
  spec.max_tokens = options.optional_integer("max_tokens", Range::at_least(2),
                                             "where reading and downloading of a split stop");
  spec.valid_tokens = options.optional_integer("valid_tokens", Range::at_least(2),
                                               "how many tokens are held out, or read");
  spec.keep_downloads = options.flag("keep_downloads", true, "after they are tokenized");
}

void CorpusEntry::read_holdout() {
  spec.valid_fraction = options.optional_number(
      "valid_fraction", {.low = 0, .high = 1, .open_low = true, .open_high = true},
      "the last part of the tokens, held out for validation");
  if (spec.valid_fraction && spec.valid_tokens) {
    options.reject("valid_fraction", "and valid_tokens both say what is held out; remove one");
  }
}

std::vector<Config> CorpusEntry::read_excluded_subsets() {
  const Config* given = options.take("exclude_subsets", "subsets to leave out of every split");
  if (given == nullptr) {
    return {};
  }
  for (const Config& name : given->as_list()) {
    spec.reading.exclude_subsets.push_back(name.as_text("datasets.exclude_subsets"));
  }
  options.record("exclude_subsets", text_list(spec.reading.exclude_subsets), {});
  return given->as_list();
}

bool CorpusEntry::chooses(const std::string& key, const std::string& usual,
                          const std::string& other, const std::string& help) {
  return options.take(key, help) != nullptr && options.choice(key, {usual, other}, help) == other;
}

std::shared_ptr<const DatasetSource> CorpusEntry::finish(
    std::function<void(CorpusSpec&)> find_files, const std::filesystem::path& folder) {
  options.finish();
  return corpus_source(
      spec, options.resolved(),
      [find_files = std::move(find_files), choice = tokenizer, folder](CorpusSpec& current) {
        find_files(current);
        const Config end_of_text = current.tokenizer.end_of_text;
        current.tokenizer = TokenizerChoice::find(choice, folder);
        current.tokenizer.end_of_text = end_of_text;
      });
}

}  // namespace posweep
