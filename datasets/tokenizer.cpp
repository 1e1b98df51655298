#include "datasets/tokenizer.h"

#include "datasets/tokenizers/bpe.h"
#include "datasets/tokenizers/simple.h"
#include "datasets/utf8.h"
#include "support/errors.h"
#include "support/text.h"

namespace posweep {

std::vector<std::uint32_t> Tokenizer::encode(std::string_view text) const {
  std::string valid(text);
  repair_utf8(valid);
  std::vector<std::uint32_t> ids;
  encode_into(valid, ids);
  return ids;
}

std::string Tokenizer::decode(std::span<const std::uint32_t> ids) const {
  std::string text;
  for (const std::uint32_t id : ids) {
    text += token_text(id);
  }
  repair_utf8(text);
  return text;
}

std::shared_ptr<const Tokenizer> load_tokenizer(std::string_view kind, const std::string& saved) {
  if (kind == "byte" || kind == "byte-eot") {
    return byte_tokenizer(kind != "byte");
  }
  if (kind == "char") {
    return char_tokenizer(saved);
  }
  if (kind == "word") {
    return word_tokenizer(saved);
  }
  if (kind == "bpe") {
    return bpe_tokenizer(parse_tokenizer_json(saved, "tokenizer.json"));
  }
  throw InputError("unknown kind of tokenizer " + quote(kind));
}

}  // namespace posweep
