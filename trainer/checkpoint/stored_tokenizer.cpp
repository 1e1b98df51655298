#include "trainer/checkpoint/stored_tokenizer.h"

#include <fmt/format.h>

#include "datasets/tokenizers/simple.h"
#include "support/errors.h"
#include "support/files.h"
#include "support/hash.h"
#include "support/text.h"

namespace posweep {
namespace {

constexpr const char* kFileName = "tokenizer.txt";
constexpr const char* kTokenizerFormat = "posweep-tokenizer";

}  // namespace

void store_tokenizer(const std::filesystem::path& folder, const std::string& run_id,
                     const Tokenizer* tokenizer) {
  if (tokenizer != nullptr) {
    const std::string saved = tokenizer->saved();
    const bool named = has_named_end_of_text(*tokenizer);
    const std::string end = named ? std::to_string(*tokenizer->end_of_text()) : "";
    write_file(folder / kFileName,
               fmt::format("{} {} {} {} {}{}\n{}", kTokenizerFormat, named ? 2 : 1, run_id,
                           tokenizer->kind(), sha256(saved + end), named ? " " + end : "", saved));
  }
}

std::shared_ptr<const Tokenizer> stored_tokenizer(const std::filesystem::path& folder,
                                                  const std::string& run_id) {
  const std::filesystem::path path = folder / kFileName;
  const std::string text = std::filesystem::exists(path) ? read_file(path) : "";
  if (!text.starts_with(kTokenizerFormat)) {
    return nullptr;
  }
  const std::size_t line_end = text.find('\n');
  const std::vector<std::string> words = split(std::string_view(text).substr(0, line_end), ' ');
  if (words.size() > 1 && words[1] != "1" && words[1] != "2") {
    throw InputError({path.string()},
                     fmt::format("this tokenizer has format version {}, and this posweep reads "
                                 "versions 1 and 2; upgrade posweep",
                                 quote(words[1])));
  }
  const std::string saved = text.substr(line_end + 1);
  const std::string end = words.size() == 6 ? words[5] : "";
  if (words.size() < 5 || words[4] != sha256(saved + end)) {
    throw InputError({path.string()},
                     "the file is damaged; remove it, and the run's dataset gives the tokenizer");
  }
  const auto tokenizer = words[2] == run_id ? load_tokenizer(words[3], saved) : nullptr;
  return tokenizer && !end.empty() ? with_end_of_text(tokenizer, std::stoul(end)) : tokenizer;
}

}  // namespace posweep
