#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <array>
#include <set>
#include <span>
#include <unordered_map>

#include "datasets/formats/json.h"
#include "datasets/tokenizers/bpe.h"
#include "datasets/utf8.h"
#include "support/config.h"
#include "support/files.h"
#include "support/text.h"

namespace posweep {
namespace {

using Json = simdjson::simdjson_result<simdjson::dom::element>;

constexpr std::uint64_t kMaxIds = 1U << 24U;
constexpr std::uint64_t kMaxUnusedIds = 1U << 20U;
constexpr std::size_t kMaxPreTokenizers = 8;
constexpr auto kEndOfTextNames =
    std::to_array<std::string_view>({"<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>"});

/// Vocabularies spell each byte as one printable character: itself if it is one, else U+0100 on.
class ByteSpelling {
 public:
  ByteSpelling() {
    char32_t spare = 256;
    for (char32_t byte = 0; byte < 256; ++byte) {
      const bool printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      const char32_t point = printable ? byte : spare++;
      append_character(spellings_[byte], point);
      bytes_.emplace(point, static_cast<char>(byte));
    }
  }

  const std::array<std::string, 256>& spellings() const { return spellings_; }

  std::optional<std::string> bytes_of(std::string_view token) const {
    std::string bytes;
    for (std::size_t place = 0; place < token.size();) {
      const auto found = bytes_.find(next_character(token, place));
      if (found == bytes_.end()) {
        return std::nullopt;
      }
      bytes += found->second;
    }
    return bytes;
  }

 private:
  std::array<std::string, 256> spellings_;
  std::unordered_map<char32_t, char> bytes_;
};

bool is_set(const Json& value) { return value.error() == simdjson::SUCCESS && !value.is_null(); }

bool flag(const Json& value, bool default_value = false) {
  return is_set(value) ? value.get_bool().value() : default_value;
}

std::string_view text(const Json& value) { return is_set(value) ? value.get_string().value() : ""; }

std::string without_mark(std::string text) {
  return text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : std::move(text);
}

class TokenizerFile {
 public:
  explicit TokenizerFile(std::string name) : name_(std::move(name)) {}

  BpeModel read(const Json& root) {
    if (!is_set(root["model"]["vocab"])) {
      reject(
          "this is no tokenizer.json; a vocabulary needs its merges too, as in "
          "tokenizer: [vocab.json, merges.txt]");
    }
    check_model(root["model"]);
    read_pipeline(root);
    read_vocabulary(root["model"]["vocab"], flag(root["model"]["ignore_merges"]));
    read_merges(root["model"]["merges"]);
    if (is_set(root["added_tokens"])) {
      read_added_tokens(root["added_tokens"]);
    }
    for (const std::string_view name : kEndOfTextNames) {
      if (!model_.end_of_text && ids_.contains(name)) {
        model_.end_of_text = ids_.at(name);
      }
    }
    return std::move(model_);
  }

  [[noreturn]] void reject(const std::string& problem) const {
    throw InputError(Location{name_}, problem);
  }

 private:
  void unsupported_if(bool used, std::string_view feature) const {
    if (used) {
      reject(
          fmt::format("{} is not supported; posweep reads byte-level BPE as GPT-2, Llama 3, Qwen, "
                      "SmolLM2 and OLMo "
                      "use it, or tokens that you have made with another tokenizer",
                      feature));
    }
  }

  void check_model(const Json& model) const {
    const std::string_view type = text(model["type"]);
    unsupported_if(!type.empty() && type != "BPE", "the model " + quote(type));
    unsupported_if(!is_set(model["merges"]), "a model without merges");
    unsupported_if(is_set(model["dropout"]) && model["dropout"].get_double().value() != 0,
                   "dropout");
    for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
      unsupported_if(!text(model[key]).empty(), key);
    }
    // byte_fallback acts only on a byte without a token, and text with such a byte is refused.
  }

  /// Lists the steps of a stage such as the normalizer. A Sequence has its steps under `key`.
  static std::vector<Json> steps(const Json& stage, const char* key) {
    if (!is_set(stage)) {
      return {};
    }
    if (text(stage["type"]) != "Sequence") {
      return {stage};
    }
    std::vector<Json> all;
    for (simdjson::dom::element member : stage[key].get_array()) {
      std::ranges::copy(steps(simdjson::dom::element(member), key), std::back_inserter(all));
    }
    return all;
  }

  void read_pipeline(const Json& root) {
    for (const Json& step : steps(root["normalizer"], "normalizers")) {
      unsupported_if(text(step["type"]) != "NFC", "the normalizer " + quote(text(step["type"])));
      model_.nfc = true;
    }
    read_pre_tokenizers(steps(root["pre_tokenizer"], "pretokenizers"));
    for (const Json& step : steps(root["post_processor"], "processors")) {
      const std::string_view type = text(step["type"]);
      unsupported_if(type != "ByteLevel" && type != "TemplateProcessing",
                     "the post_processor " + quote(type));
    }
  }

  PiecePattern read_cutter(const Json& step) const {
    const std::string_view type = text(step["type"]);
    if (type == "Digits") {
      return flag(step["individual_digits"]) ? PiecePattern::digits : PiecePattern::digit_runs;
    }
    unsupported_if(type != "Split", fmt::format("the pre_tokenizer {}{}", quote(type),
                                                type == "ByteLevel" ? " before another" : ""));
    const std::string_view regex = text(step["pattern"]["Regex"]);
    const std::optional<PiecePattern> pattern = pattern_of_regex(regex);
    unsupported_if(!pattern, "the pre_tokenizer 'Split' with the pattern " +
                                 quote(regex.empty() ? text(step["pattern"]["String"]) : regex));
    // These patterns leave nothing between their matches, so to keep only the matches is the same.
    const std::string_view behavior = text(step["behavior"]);
    unsupported_if(behavior != "Isolated" && (behavior != "Removed" || !flag(step["invert"])),
                   "a Split with the behavior " + quote(behavior));
    return *pattern;
  }

  void read_pre_tokenizers(const std::vector<Json>& cutters) {
    const bool ends_in_bytes = !cutters.empty() && text(cutters.back()["type"]) == "ByteLevel";
    for (const Json& step : std::span(cutters).first(cutters.size() - (ends_in_bytes ? 1 : 0))) {
      model_.patterns.push_back(read_cutter(step));
    }
    unsupported_if(!ends_in_bytes, "a pre_tokenizer that does not end in ByteLevel");
    unsupported_if(cutters.size() > kMaxPreTokenizers, "so long a Sequence of pre_tokenizers");
    model_.add_prefix_space = flag(cutters.back()["add_prefix_space"], true);
    if (flag(cutters.back()["use_regex"], true)) {
      model_.patterns.push_back(PiecePattern::gpt2);
    } else {
      unsupported_if(std::ranges::all_of(model_.patterns, cuts_only_digits),
                     "use_regex: false without a Split");
      unsupported_if(model_.add_prefix_space, "use_regex: false with add_prefix_space");
    }
  }

  std::uint32_t define(std::string_view token, std::uint64_t id, std::string bytes) {
    unsupported_if(id >= kMaxIds, "an id of 2^24 or more");
    model_.token_texts.resize(std::max<std::size_t>(model_.token_texts.size(), id + 1));
    model_.token_texts[id] = std::move(bytes);
    return ids_[token] = static_cast<std::uint32_t>(id);
  }

  void read_vocabulary(const Json& vocabulary, bool ignore_merges) {
    const ByteSpelling spelling;
    // An id takes memory whether or not it has a token.
    const std::uint64_t limit = vocabulary.get_object().value().size() + kMaxUnusedIds;
    for (const auto [token, id] : vocabulary.get_object()) {
      unsupported_if(id.get_uint64().value() >= limit, "an id far beyond the number of tokens");
      // A token that is not spelt in bytes stands for itself, and no piece is ever that token.
      const std::optional<std::string> bytes = spelling.bytes_of(token);
      const std::uint32_t defined =
          define(token, id.get_uint64(), bytes.value_or(std::string(token)));
      if (ignore_merges && bytes) {
        model_.whole_pieces[*bytes] = defined;
      }
    }
    for (const std::string& byte : spelling.spellings()) {
      model_.byte_ids.push_back(ids_.contains(byte) ? std::optional(ids_.at(byte)) : std::nullopt);
    }
  }

  void read_merges(const Json& merges) {
    const auto id_of = [&](std::string_view token) {
      const auto found = ids_.find(token);
      if (found == ids_.end()) {
        reject(fmt::format("merge {} needs the token {}, which is not in the vocabulary",
                           model_.merges.size() + 1, quote(token)));
      }
      return found->second;
    };
    for (const simdjson::dom::element merge : merges.get_array()) {
      const std::vector<std::string> pair =
          merge.is_string()
              ? split(merge.get_string().value(), ' ')
              : std::vector{std::string(text(merge.at(0))), std::string(text(merge.at(1)))};
      if (pair.size() != 2) {
        reject(fmt::format("merge {} is not two tokens", model_.merges.size() + 1));
      }
      model_.merges.push_back({id_of(pair[0]), id_of(pair[1]), id_of(pair[0] + pair[1])});
    }
  }

  void read_added_tokens(const Json& tokens) {
    for (const simdjson::dom::element token : tokens.get_array()) {
      const std::string_view content = text(token["content"]);
      if (content.empty()) {
        continue;
      }
      for (const char* key : {"single_word", "lstrip", "rstrip"}) {
        unsupported_if(flag(token[key]), fmt::format("{} on the token {}", key, quote(content)));
      }
      // Hugging Face numbers new tokens in turn, whatever the file says.
      const std::uint64_t id = ids_.contains(content) ? ids_.at(content) : ids_.size();
      unsupported_if(token["id"].get_uint64().value() != id,
                     fmt::format("an id other than {} for the token {}", id, quote(content)));
      model_.added_tokens.push_back({.text = std::string(content),
                                     .id = define(content, id, std::string(content)),
                                     .after_normalizing = flag(token["normalized"])});
    }
  }

  std::string name_;
  BpeModel model_;
  std::unordered_map<std::string_view, std::uint32_t> ids_;  // keys point into the parsed file
};

/// What the files beside a vocabulary say that would give other ids than GPT-2's rules, if
/// anything.
std::string other_rules_beside(const std::filesystem::path& vocabulary) {
  static const std::set<std::string> kLikeGpt2 = {"Bart", "CodeGen",    "Deberta", "GPT2",
                                                  "LED",  "Longformer", "Roberta"};
  const auto beside = [&](const char* name) {
    const std::filesystem::path path = vocabulary.parent_path() / name;
    return std::filesystem::exists(path) ? load_json(path) : Config();
  };
  const Config config = beside("tokenizer_config.json");
  const auto value = [](const Config& map, const char* key) {
    return map.find(key) == nullptr ? "" : map.at(key).scalar();
  };
  if (const std::string name = value(config, "tokenizer_class");
      !name.empty() && !kLikeGpt2.contains(name.substr(0, name.find("Tokenizer")))) {
    return "its tokenizer_config.json names the class " + quote(name);
  }
  if (value(config, "add_prefix_space") == "true") {
    return "its tokenizer_config.json sets add_prefix_space";
  }
  const Config* added = config.find("added_tokens_decoder");
  const auto is_text = [&](const Config::Entry& token) {
    return value(token.value, "special") != "true";
  };
  const bool adds_text = added == nullptr ? !beside("added_tokens.json").entries().empty()
                                          : std::ranges::any_of(added->entries(), is_text);
  return adds_text ? "its folder lists added tokens" : "";
}

/// Merges are learnt within pieces, so one that joins two of GPT-2's pieces shows another pattern.
std::string other_rules_in(const BpeModel& model) {
  const auto is_plain = [](char c) { return (c >= ' ' && c <= '~' && c != '\'') || c == '\n'; };
  for (const BpeModel::Merge& merge : model.merges) {
    // Part of a character, or of a contraction such as 'll, is no piece when it stands alone.
    const std::string& token = model.token_texts[merge.merged];
    if (std::ranges::all_of(token, is_plain) && !token.empty() &&
        piece_end(PiecePattern::gpt2, token, 0) < token.size()) {
      return "it has the token " + quote(token) + ", which those rules never make";
    }
  }
  return "";
}

}  // namespace

BpeModel parse_tokenizer_json(std::string json, const std::string& source_name) {
  json = without_mark(std::move(json));
  TokenizerFile file(source_name);
  try {
    simdjson::dom::parser parser;
    BpeModel model = file.read(parser.parse(json).value());
    model.json = std::move(json);
    return model;
  } catch (const simdjson::simdjson_error& error) {
    file.reject(fmt::format("this is not a valid tokenizer.json ({})", error.what()));
  }
}

BpeModel read_vocabulary_and_merges(const std::filesystem::path& vocabulary,
                                    const std::filesystem::path& merges) {
  const std::string ids = without_mark(read_file(vocabulary));
  simdjson::dom::parser parser;
  const Json root = parser.parse(ids);
  if (!root.is_object()) {
    throw InputError(
        Location{vocabulary.string()},
        "a vocabulary is a JSON object of tokens and ids, and comes before the merges");
  }
  std::string added;
  if (const Json id = root[kEndOfTextNames[0]]; id.is_uint64()) {
    added = fmt::format(R"({{"id":{},"content":"{}","special":true,"normalized":false,)"
                        R"("single_word":false,"lstrip":false,"rstrip":false}})",
                        id.get_uint64().value(), kEndOfTextNames[0]);
  }
  std::vector<std::string> pairs;
  for (const std::string& line : split(without_mark(read_file(merges)), '\n')) {
    if (!trim(line).empty() && !line.starts_with("#version")) {
      pairs.push_back(Config::text(std::string(trim(line))).canonical());
    }
  }
  constexpr std::string_view kByteLevel =
      R"({"type":"ByteLevel","add_prefix_space":false,"trim_offsets":true,"use_regex":true})";
  BpeModel model = parse_tokenizer_json(
      fmt::format(R"({{"version":"1.0","added_tokens":[{0}],"pre_tokenizer":{1},"decoder":{1},)"
                  R"("model":{{"type":"BPE","vocab":{2},"merges":[{3}]}}}})",
                  added, kByteLevel, ids, join(pairs, ",")),
      merges.string());
  for (const std::string& sign : {other_rules_beside(vocabulary), other_rules_in(model)}) {
    if (!sign.empty()) {
      throw InputError(Location{vocabulary.string()},
                       "a vocabulary and its merges are read by GPT-2's rules, but " + sign +
                           ", so the ids would be wrong; give the tokenizer's tokenizer.json");
    }
  }
  return model;
}

}  // namespace posweep
