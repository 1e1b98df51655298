#include <fmt/format.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "datasets/tokenizers/bpe.h"
#include "datasets/tokenizers/unicode.h"
#include "datasets/utf8.h"
#include "support/text.h"
#include "tests/datasets/fixture.h"

namespace posweep::testing {
namespace {

using Ids = std::vector<std::uint32_t>;

/// A byte's id is its value, and merges follow from 256 on.
std::string vocabulary() {
  std::vector<std::string> entries;
  char32_t spare = 256;
  for (char32_t byte = 0; byte < 256; ++byte) {
    std::string spelling;
    const bool printable = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
    append_character(spelling, printable ? byte : spare++);
    entries.push_back(fmt::format("{}: {}", Config::text(spelling).canonical(), entries.size()));
  }
  for (const char* token : {"aa", "Ġa", "aaa", "ĠĠ", "'s", "a1", "ĠĊ", "<|endoftext|>"}) {
    entries.push_back(fmt::format("\"{}\": {}", token, entries.size()));
  }
  return "{" + join(entries, ", ") + "}";
}

std::string tokenizer_json(const std::string& from = "{", const std::string& to = "{") {
  std::string json = R"({"normalizer": {"type": "NFC"}, "post_processor": null, "truncation": null,
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
    "added_tokens": [{"id": 263, "content": "<|endoftext|>", "lstrip": false},
                     {"id": 264, "content": "é 1", "normalized": true},
                     {"id": 265, "content": "   ", "normalized": true}],
    "model": {"type": "BPE", "dropout": null,
              "merges": ["a a", "Ġ a", ["aa", "a"], "Ġ Ġ", "' s", "a 1", "Ġ Ċ"],
              "vocab": )" +
                     vocabulary() + "}}";
  return json.replace(json.find(from), from.size(), to);
}

std::shared_ptr<const Tokenizer> from_json(const std::string& json) {
  return bpe_tokenizer(parse_tokenizer_json(json, "t.json"));
}

std::string pieces_of(PiecePattern pattern, const std::string& text) {
  std::vector<std::string> pieces;
  for (std::size_t start = 0; start < text.size(); start += pieces.back().size()) {
    pieces.push_back(text.substr(start, piece_end(pattern, text, start) - start));
  }
  return join(pieces, "|");
}

TEST(Bpe, CutsAsEachPatternDoes) {
  const std::string text = "It's  42nd!?\n\n 'RE 'll\tné²  ";
  EXPECT_EQ(pieces_of(PiecePattern::gpt2, text), "It|'s| | 42|nd|!?|\n\n| '|RE| '|ll|\t|né|²|  ");
  EXPECT_EQ(pieces_of(PiecePattern::llama3, "WE'REn't 12345(a)!\r\n \n  b"),
            "WE|'RE|n|'t| |123|45|(a|)!\r\n| \n| | b");
  EXPECT_EQ(pieces_of(PiecePattern::digits, "a 12²b"), "a |1|2|²|b");
}

RC_GTEST_PROP(Bpe, WhereAPatternAlwaysCutsEachSideHasItsPiecesAlone, ()) {
  using enum PiecePattern;
  const auto parts = rc::gen::container<std::vector<std::string>>(rc::gen::element<std::string>(
      "a", "S", "l", "'", " ", "\t", "\r", "\n", "1", "²", "\u0301", "é", "\u00A0", "。", "!"));
  const std::string text = join(*parts, "");
  for (const PiecePattern pattern : {gpt2, llama3, qwen2, qwen3_5}) {
    const std::string whole = pieces_of(pattern, text);
    char32_t before = ' ';
    for (std::size_t place = 0; place < text.size();) {
      const std::size_t cut = place;
      const char32_t after = next_character(text, place);
      if (always_cuts(pattern, std::exchange(before, after), after)) {
        RC_ASSERT(pieces_of(pattern, text.substr(0, cut)) + "|" +
                      pieces_of(pattern, text.substr(cut)) ==
                  whole);
      }
    }
  }
}

TEST(Bpe, MergesByRankThenFromTheLeft) {
  const auto tokenizer = from_json(tokenizer_json());
  EXPECT_EQ(tokenizer->encode("aaaaa aa a1"), (Ids{256, 258, ' ', 256, 257, '1'}));
  EXPECT_EQ(tokenizer->encode("e\u0301 1<|endoftext|>    a"), (Ids{264, 263, 265, 257}));
  EXPECT_EQ(tokenizer->encode(std::string(1'000'000, 'a')), Ids(500'000, 256));
  EXPECT_EQ(tokenizer->end_of_text(), 263);
  EXPECT_EQ(tokenizer->vocabulary_size(), 266);
}

RC_GTEST_PROP(Bpe, ASafeCutChangesNothingAndDecodingGivesTheTextBack, (bool prefix_space)) {
  static const std::array tokenizers = {
      from_json(tokenizer_json()), from_json(tokenizer_json("space\": false", "space\": true"))};
  const Tokenizer& tokenizer = *tokenizers.at(prefix_space ? 1 : 0);
  const auto parts = rc::gen::container<std::vector<std::string>>(rc::gen::element<std::string>(
      "a", "s", "'", " ", "  ", "\n", "1", "e", "\u0301", "é", "\u00A0", "<|endoftext|>", "!"));
  const std::string start = join(*parts, "");
  const std::string text = start + join(*parts, "");
  const std::size_t cut = tokenizer.last_safe_cut(start);
  Ids ids = tokenizer.encode(text.substr(0, cut));
  tokenizer.encode_into(text.substr(cut), ids);
  RC_ASSERT(ids == tokenizer.encode(text));
  RC_ASSERT(prefix_space || tokenizer.decode(ids) == to_nfc(text));
}

TEST(Bpe, WhatWouldGiveOtherIdsIsRefusedByName) {
  const std::vector<std::array<std::string, 3>> cases = {
      {"\"BPE\"", "\"WordPiece\"", "the model 'WordPiece'"},
      {"\"NFC\"", "\"NFKC\"", "the normalizer 'NFKC'"},
      {R"({"type": "ByteLevel",)", R"({"type": "Sequence", "pretokenizers": [{"type": "Split"}],)",
       "the pre_tokenizer 'Split'"},
      {"\"add_prefix_space\"", "\"use_regex\"", "use_regex"},
      {"\"dropout\": null", "\"dropout\": 0.1", "dropout"},
      {"\"dropout\": null", R"("end_of_word_suffix": "</w>")", "end_of_word_suffix"},
      {"\"lstrip\": false", "\"lstrip\": true", "lstrip"},
      {"\"aa\": 256", "\"aa\": 16000000", "far beyond"},
      {R"({"type": "ByteLevel",)", R"({"type": "Digits",)", "does not end in ByteLevel"},
      {"processor\": null", R"(processor": {"type": "RobertaProcessing"})", "RobertaProcessing"},
      {"\"id\": 264", "\"id\": 300", "an id other than 264"},
      {"\"a a\"", "\"a b\"", "merge 1 needs the token 'ab'"},
      {"\"model\"", "\"other\"", "no tokenizer.json"},
      {"null,", "null", "not a valid tokenizer.json"},
  };
  for (const auto& [from, to, message] : cases) {
    EXPECT_TRUE(refuses([&] { from_json(tokenizer_json(from, to)); }, {"t.json", message}));
  }
  EXPECT_TRUE(refuses([] { from_json(tokenizer_json("\"z\"", "\"zz\""))->encode("z"); }, {"0x7A"}));
}

TEST(Bpe, ByteFallbackHasNothingToDo) {
  const auto tokenizer = from_json(tokenizer_json("\"dropout\": null", "\"byte_fallback\": true"));
  EXPECT_EQ(tokenizer->encode("aa😀"), (Ids{256, 0xF0, 0x9F, 0x98, 0x80}));
}

using BpeCorpus = DataTest;

TEST_F(BpeCorpus, AVocabularyWithOtherRulesThanGpt2sIsRefused) {
  folder.write("a.txt", "enough text for a window");
  int number = 0;
  const auto read = [&](const std::string& name, const std::string& content) {
    const std::string tokenizer = fmt::format("t{}", ++number);
    folder.write(tokenizer + "/vocab.json", vocabulary());
    folder.write(tokenizer + "/merges.txt", "a a\n' s\nĠ Ċ\n");
    folder.write(tokenizer + "/" + name, content);
    source("{files: a.txt, tokenizer: " + tokenizer + "}")->inspect(2);
  };
  for (const auto& parts : std::vector<std::array<std::string, 3>>{
           {"tokenizer_config.json", R"({"tokenizer_class": "Qwen2Tokenizer"})", "Qwen2Tokenizer"},
           {"tokenizer_config.json", R"({"add_prefix_space": true})", "add_prefix_space"},
           {"tokenizer_config.json", R"({"added_tokens_decoder": {"264": {"special": false}}})",
            "added tokens"},
           {"added_tokens.json", R"({"    ": 264})", "added tokens"},
           {"merges.txt", "a 1\n", "the token 'a1'"}}) {
    EXPECT_TRUE(refuses([&] { read(parts[0], parts[1]); }, {parts[2], "tokenizer.json"}));
  }
  read("tokenizer_config.json", R"({"tokenizer_class": "RobertaTokenizerFast"})");
}

TEST_F(BpeCorpus, TheEndOfTextIsTheDeclaredOrTheNamedOne) {
  std::string json = tokenizer_json();
  for (auto at = json.find("<|endoftext|>"); at != std::string::npos;
       at = json.find("<|endoftext|>")) {
    json.replace(at, 13, "[EOS]");
  }
  folder.write("t/tokenizer.json", json);
  folder.write("usual/tokenizer.json", tokenizer_json());
  folder.write("usual/tokenizer_config.json", R"({"eos_token": "aa"})");
  folder.write("a.jsonl", "{\"text\": \"xy\"}\n{\"text\": \"z12\"}\n");
  const auto separator = [&](const std::string& keys) {
    const auto data = prepare("{files: a.jsonl, valid_tokens: 2, " + keys + "}");
    const std::uint32_t id = tokens_of(*data, Split::train).at(2);
    EXPECT_EQ(data->training_batch(0, 2, 0, 1).end_of_text, id == '\n' ? kIgnoredTarget : id);
    EXPECT_EQ(data->tokenizer()->end_of_text().value_or('\n'), id);
    return id;
  };
  EXPECT_EQ(separator("tokenizer: t, end_of_text: declared"), '\n');
  folder.write("t/special_tokens_map.json", R"({"eos_token": {"content": "aaa"}})");
  EXPECT_EQ(separator("tokenizer: t, end_of_text: declared"), 258);
  folder.write("t/tokenizer_config.json", R"({"eos_token": "[EOS]"})");
  EXPECT_EQ(separator("tokenizer: t/tokenizer.json, end_of_text: declared"), 263);
  EXPECT_EQ(separator("tokenizer: t"), '\n');
  EXPECT_EQ(separator("tokenizer: t, end_of_text: '[EOS]'"), 263);
  EXPECT_EQ(separator("tokenizer: usual, end_of_text: declared"), 263);
  EXPECT_EQ(separator("tokenizer: usual, end_of_text: 7"), 7);
  EXPECT_EQ(separator("tokenizer: byte, end_of_text: '|'"), '|');
  EXPECT_TRUE(refuses([&] { separator("tokenizer: t, end_of_text: 266"); }, {"an id below 266"}));
  EXPECT_TRUE(refuses([&] { separator("tokenizer: t, end_of_text: </s>"); }, {"is no token"}));
  EXPECT_TRUE(refuses([&] { separator("tokenizer: t, end_of_text: [EOS]"); }, {"in quotes"}));
}

TEST_F(BpeCorpus, ALineFeedThatEndsDocumentsIsStillText) {
  folder.write("a.jsonl", "{\"text\": \"a b\\n\"}\n{\"text\": \"c\"}\n{\"text\": \"d e f\"}\n");
  const auto plain = prepare("{files: a.jsonl, valid_tokens: 2}");
  const auto named = prepare(R"({files: a.jsonl, valid_tokens: 2, end_of_text: "\n"})");
  EXPECT_EQ(text_of(*named, Split::train), text_of(*plain, Split::train));
  EXPECT_EQ(named->text_size(Split::train, 0).bytes, 8);
  EXPECT_NE(named->fingerprint(), plain->fingerprint());
}

TEST_F(BpeCorpus, DocumentsAreSeparatedByTheEndOfText) {
  folder.write("t/vocab.json", vocabulary());
  folder.write("t/merges.txt", "#version: 0.2\r\na a\r\nĠ a\r\n");
  folder.write("train.txt", "abc");
  folder.write("valid.jsonl", "{\"text\": \"x aa\"}\n{\"text\": \"b a\\n\"}\n{\"text\": \"é\"}\n");
  for (const std::string tokenizer : {"t", "[t/vocab.json, t/merges.txt]"}) {
    const auto data =
        prepare("{files: train.txt, valid_files: valid.jsonl, tokenizer: " + tokenizer + "}");
    EXPECT_EQ(tokens_of(*data, Split::valid),
              (Ids{'x', ' ', 256, 263, 'b', 257, '\n', 263, 0xC3, 0xA9}));
    EXPECT_EQ(data->text_size(Split::valid, 0).bytes, 9);
    EXPECT_EQ(data->text_size(Split::valid, 0).words, 5);
  }
}

}  // namespace
}  // namespace posweep::testing
