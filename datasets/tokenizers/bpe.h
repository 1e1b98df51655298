#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "datasets/tokenizer.h"
#include "datasets/tokenizers/pieces.h"

namespace posweep {

/// A byte-level BPE tokenizer, as data.
struct BpeModel {
  struct Merge {
    std::uint32_t left = 0;
    std::uint32_t right = 0;
    std::uint32_t merged = 0;
  };
  /// Found in the text before it is cut into pieces.
  struct AddedToken {
    std::string text;
    std::uint32_t id = 0;
    bool after_normalizing = false;
  };

  std::string json;                                    // the tokenizer.json
  std::vector<std::string> token_texts;                // by id
  std::vector<std::optional<std::uint32_t>> byte_ids;  // [256]
  std::vector<Merge> merges;                           // by rank
  std::vector<AddedToken> added_tokens;
  std::optional<std::uint32_t> end_of_text;
  /// Under `ignore_merges`, the tokens by their bytes: a piece that is one is not built up.
  std::unordered_map<std::string, std::uint32_t> whole_pieces;
  bool nfc = false;
  std::vector<PiecePattern> patterns;  // each cuts the pieces of the one before
  bool add_prefix_space = false;       // to what the last pattern cuts
};

/// Whatever the file asks for that would not give Hugging Face's ids is an InputError. Its
/// truncation, padding and start tokens belong to a call of the model, and are ignored.
BpeModel parse_tokenizer_json(std::string json, const std::string& source_name);
/// vocab.json and merges.txt, also known as encoder.json and vocab.bpe.
BpeModel read_vocabulary_and_merges(const std::filesystem::path& vocabulary,
                                    const std::filesystem::path& merges);

std::shared_ptr<const Tokenizer> bpe_tokenizer(BpeModel model);

}  // namespace posweep
