#include "datasets/prepare/tokenizer_choice.h"

#include <fmt/format.h>

#include <algorithm>

#include "datasets/formats/json.h"
#include "datasets/prepare/file_patterns.h"
#include "datasets/tokenizers/bpe.h"
#include "support/files.h"
#include "support/hash.h"
#include "support/numbers.h"
#include "support/text.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

SourceFile gpt2_file(const fs::path& folder) {
  SourceFile download = SourceFile::built_in(
      "https://huggingface.co/openai-community/gpt2/resolve/"
      "607a30d783dfa663caf39e06633721c8d4cfcd7e/tokenizer.json",
      "gpt2/tokenizer.json", 1'355'256,
      "8414cab924d8b9b33013f0d221c5862f365ee9be39c5c2bfae8a5a9e970478a6");
  for (const char* name : {"tokenizer.json", "gpt2/tokenizer.json"}) {
    if (!folder.empty() && fs::is_regular_file(folder / name) &&
        sha256_of_file(folder / name) == download.identity) {
      return SourceFile::local(folder / name);
    }
  }
  return download;
}

std::vector<fs::path> files_in(const fs::path& folder) {
  const std::vector<std::vector<fs::path>> layouts = {
      {folder / "tokenizer.json"},
      {folder / "vocab.json", folder / "merges.txt"},
      {folder / "encoder.json", folder / "vocab.bpe"}};
  for (const auto& files : layouts) {
    if (fs::exists(files.front())) {
      return files;
    }
  }
  return layouts.front();
}

/// The `eos_token` of a tokenizer's folder, as `transformers` saves it: a text, or a map with one.
std::string declared_end_of_text(const fs::path& folder) {
  for (const char* name : {"tokenizer_config.json", "special_tokens_map.json"}) {
    const Config config = fs::exists(folder / name) ? load_json(folder / name) : Config();
    if (const Config* token = config.find("eos_token"); token != nullptr && !token->is_null()) {
      return (token->is_map() ? token->at("content") : *token).as_text("eos_token");
    }
  }
  return "";
}

}  // namespace

Config resolve_tokenizer(const Config& given, const fs::path& base) {
  std::vector<Config> parts = given.as_list();
  if (parts.empty() || parts.size() > 2) {
    throw InputError(given.where(),
                     "tokenizer must be a name, a tokenizer.json, or a vocabulary "
                     "and its merges, as in [vocab.json, merges.txt]");
  }
  const std::vector<std::string> names = {"byte", "byte-eot", "char", "word", "gpt2", "none"};
  const std::string first = parts.front().as_text("tokenizer");
  if (parts.size() == 1 && std::ranges::find(names, lowercase(first)) != names.end()) {
    return Config::text(lowercase(first)).located(given.where());
  }
  if (first.find_first_of("./") == std::string::npos &&
      (first.empty() || !fs::exists(base / first))) {
    throw InputError(given.where(), fmt::format("the tokenizer {} is no known name and no file; {}",
                                                quote(first), suggest(first, names)));
  }
  for (Config& part : parts) {
    part = Config::text(user_path(part.as_text("tokenizer"), base).string());
  }
  return (parts.size() == 1 ? parts.front() : Config::list(parts)).located(given.where());
}

TokenizerChoice TokenizerChoice::find(const Config& resolved, const fs::path& folder) {
  if (resolved.scalar() == "gpt2") {
    return {.kind = "bpe", .files = {gpt2_file(folder)}};
  }
  if (resolved.is_scalar() && !resolved.scalar().starts_with('/')) {
    return {.kind = resolved.scalar()};
  }
  std::vector<fs::path> paths;
  for (const Config& part : resolved.as_list()) {
    paths.emplace_back(part.scalar());
  }
  TokenizerChoice choice{.kind = "bpe"};
  for (const fs::path& path : fs::is_directory(paths.front()) ? files_in(paths.front()) : paths) {
    if (!fs::is_regular_file(path)) {
      throw InputError(resolved.where(), "there is no tokenizer file at " + path.string());
    }
    choice.files.push_back(SourceFile::local(path));
  }
  return choice;
}

std::unique_ptr<VocabularyBuilder> TokenizerChoice::vocabulary_builder() const {
  if (kind == "char") {
    return char_vocabulary_builder();
  }
  return kind == "word" ? word_vocabulary_builder() : nullptr;
}

std::shared_ptr<const Tokenizer> TokenizerChoice::load() const {
  if (files.empty()) {
    return kind.starts_with("byte") ? load_tokenizer(kind, "") : nullptr;
  }
  const fs::path first = files.front().fetch();
  return bpe_tokenizer(files.size() == 2 ? read_vocabulary_and_merges(first, files.back().fetch())
                                         : parse_tokenizer_json(read_file(first), first.string()));
}

std::string TokenizerChoice::named_end_of_text() const {
  if (end_of_text.scalar() == "declared") {
    const bool local = !files.empty() && files.front().url.empty();
    return local ? declared_end_of_text(files.front().path.parent_path()) : "";
  }
  return end_of_text.scalar() == "usual" ? "" : end_of_text.scalar();
}

std::optional<std::uint32_t> TokenizerChoice::end_of_text_id(const Tokenizer* tokenizer,
                                                             std::int64_t ids) const {
  const std::string name = named_end_of_text();
  const bool declared = end_of_text.scalar() == "declared";
  // A chat model declares the token that ends a turn, but its documents end in the usual one.
  if (name.empty() || (declared && tokenizer->end_of_text())) {
    return std::nullopt;
  }
  if (const auto id = parse_integer(name); id && *id >= 0 && *id < ids) {
    return static_cast<std::uint32_t>(*id);
  }
  for (std::uint32_t id = 0; tokenizer != nullptr && id < ids; ++id) {
    if (tokenizer->token_text(id) == name) {
      return id;
    }
  }
  throw InputError(end_of_text.where(),
                   fmt::format("{} is {}, which is no token; set end_of_text to an id below {}{}",
                               declared ? "the tokenizer's eos_token" : "end_of_text", quote(name),
                               ids, tokenizer == nullptr ? "" : ", or to one token's text"));
}

}  // namespace posweep
