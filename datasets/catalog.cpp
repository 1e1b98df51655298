#include "datasets/catalog.h"

#include <fmt/format.h>

#include <algorithm>

#include "datasets/entries/corpus_entry.h"
#include "datasets/formats/compression.h"
#include "datasets/formats/text.h"
#include "datasets/prepare/once.h"
#include "datasets/prepare/prepared.h"
#include "datasets/tasks/task_source.h"
#include "datasets/utf8.h"
#include "support/files.h"
#include "support/progress.h"
#include "support/text.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

CacheEntry describe(const fs::path& folder) {
  CacheEntry entry{.folder = folder, .state = "unfinished", .bytes = folder_bytes(folder)};
  if (folder.parent_path() != prepared_root()) {
    std::error_code gone;
    for (const fs::directory_entry& file : fs::directory_iterator(folder, gone)) {
      const std::string name = file.path().filename().string();
      entry.name = name.starts_with('.') ? entry.name : name;
    }
    if (folder.filename().string().starts_with("model-")) {  // All of these have the same files.
      entry.name = folder.filename().string();
    }
    entry.state = is_unfinished(folder) ? entry.state : "downloaded";
  } else if (!is_unfinished(folder)) {
    try {
      entry.name = read_manifest(folder).at("notes").at("name").scalar();
      entry.state = "prepared";
    } catch (const InputError&) {
      entry.state = "unreadable";
    }
  }
  return entry;
}

}  // namespace

const std::vector<BuiltInDataset>& built_in_datasets() {
  static const std::vector<BuiltInDataset> all = {
      {"tinyshakespeare", "Tiny Shakespeare in characters; 1.1 MB", read_tiny_shakespeare},
      {"wikitext-2", "raw WikiText-2 in GPT-2 tokens; 7.7 MB", read_wikitext},
      {"wikitext-2-word", "word-level WikiText-2; 7.4 MB", read_wikitext},
      {"wikitext-103", "raw WikiText-103 in GPT-2 tokens; 315 MB", read_wikitext},
      {"wikitext-103-word", "word-level WikiText-103; 313 MB", read_wikitext},
      {"pile", "The Pile (uncopyrighted) in GPT-2 tokens; about 11 GB a shard", read_pile},
      {"addition", "generated sums, with coupled position ids", read_task},
      {"multiplication", "generated N x 2 digit products, with coupled position ids", read_task},
      {"minesweeper", "generated boards, with two streams of position ids", read_task},
      {"flip-flop", "generated writes, reads and distractions of one bit", read_task},
      {"counting", "generated programs that reset and increment variables", read_task},
      {"copy", "generated lists to repeat", read_task},
      {"reverse", "generated lists to repeat backward", read_task},
      {"recall", "generated keys whose values change", read_task},
      {"passkey", "generated filler that hides a number", read_task},
  };
  return all;
}

const BuiltInDataset* find_built_in_dataset(const std::string& name) {
  const auto found = std::ranges::find(built_in_datasets(), lowercase(name), &BuiltInDataset::name);
  return found == built_in_datasets().end() ? nullptr : &*found;
}

std::vector<CacheEntry> cache_entries() {
  std::vector<CacheEntry> entries;
  for (const fs::path& root : {prepared_root(), downloads_root()}) {
    std::error_code absent;
    for (const fs::directory_entry& found : fs::directory_iterator(root, absent)) {
      if (found.is_directory()) {
        entries.push_back(describe(found.path()));
      }
    }
  }
  std::ranges::sort(entries, {}, [](const CacheEntry& e) { return std::tie(e.name, e.folder); });
  return entries;
}

std::vector<std::uint32_t> tokenize_file(const Config& tokenizer, const fs::path& file) {
  const TokenizerChoice choice = TokenizerChoice::find(resolve_tokenizer(tokenizer, {}));
  if (choice.kind == "none" || fs::is_directory(file)) {
    throw InputError("tokenizing needs a tokenizer other than none, and one file");
  }
  Stream stream = unpacked(Stream::open(file));
  reject_wide_text(stream);
  std::string text;
  for (std::string_view bytes = stream.peek(); !bytes.empty(); bytes = stream.peek()) {
    text += bytes;
    stream.skip(bytes.size());
  }
  if (const std::int64_t replaced = repair_utf8(text); replaced > 0) {
    warn(fmt::format("{}: replaced {} invalid UTF-8 sequences with U+FFFD", file.string(),
                     replaced));
  }
  const std::unique_ptr<VocabularyBuilder> builder = choice.vocabulary_builder();
  if (builder) {
    builder->add(text);
  }
  std::vector<std::uint32_t> ids;
  (builder ? builder->finish() : choice.load())->encode_into(text, ids);
  return ids;
}

}  // namespace posweep
