#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "tests/datasets/fixture.h"

namespace posweep::testing {
namespace {

class RealData : public DataTest {
 protected:
  void SetUp() override {
    if (!real_data_folder()) {
      GTEST_SKIP() << "POSWEEP_TEST_DATA is not set";
    }
    std::filesystem::create_directory_symlink(*real_data_folder(), folder.path() / "real");
  }
};

constexpr const char* kGpt2 = "tokenizer: real/tokenizers/gpt2";

TEST_F(RealData, TinyShakespeareIsNanoGptsInCharacters) {
  const auto ours = prepare("{name: tinyshakespeare, folder: real}", 2);
  EXPECT_EQ(ours->vocabulary_size(), 65);
  EXPECT_EQ(ours->token_count(Split::train), 1'003'854);
  EXPECT_EQ(ours->token_count(Split::valid), 111'540);
  const auto theirs = prepare(
      "{files: real/formats/nanogpt_char/train.bin, vocabulary_size: 65,"
      " valid_files: real/formats/nanogpt_char/val.bin}");
  EXPECT_TRUE(tokens_of(*ours, Split::train) == tokens_of(*theirs, Split::train));
  EXPECT_TRUE(tokens_of(*ours, Split::valid) == tokens_of(*theirs, Split::valid));
}

TEST_F(RealData, TinyShakespeareIsNanoGptsInGpt2Tokens) {
  const std::string bins = "real/formats/nanogpt_gpt2/";
  const auto theirs =
      prepare(fmt::format("{{files: [{0}train.bin, {0}val.bin, {0}test.bin], {1}}}", bins, kGpt2));
  const auto ours = prepare(
      "{files: real/tinyshakespeare, tokenizer: [real/tokenizers/gpt2/"
      "encoder.json, real/tokenizers/gpt2/vocab.bpe]}",
      2);
  EXPECT_EQ(ours->token_count(Split::train) + ours->token_count(Split::valid), 338'025);
  EXPECT_EQ(ours->fingerprint(), theirs->fingerprint());
  EXPECT_EQ(ours->fingerprint(Split::valid), theirs->fingerprint(Split::valid));
}

TEST_F(RealData, WikiTextHasItsPublishedCounts) {
  const auto data = prepare("{name: wikitext-2, tokenizer: word, folder: real}", 2);
  EXPECT_EQ(data->vocabulary_size(), 33'278);
  EXPECT_EQ(data->token_count(Split::train), 2'088'628);
  EXPECT_EQ(data->token_count(Split::valid), 217'646);
  EXPECT_EQ(data->token_count(Split::test), 245'569);
  EXPECT_TRUE(refuses([&] { prepare("{name: wikitext-103-word, folder: real/wikitext-2}"); },
                      {"1801350 lines", "gives 36718"}));
}

TEST_F(RealData, RawWikiTextKeepsItsWordsInGpt2Tokens) {
  const auto data = prepare(
      fmt::format(
          "{{files: real/wikitext-2-raw, valid_files: {0}valid.raw, test_files: {0}test.raw, {1}}}",
          "real/wikitext-103-raw/wiki.", kGpt2),
      2);
  EXPECT_EQ(data->token_count(Split::valid), 249'887);
  EXPECT_EQ(data->token_count(Split::test), 286'221);
  EXPECT_EQ(data->text_size(Split::valid, 0).words, 217'646);
  EXPECT_EQ(data->text_size(Split::test, 0).words, 245'569);
  EXPECT_EQ(data->text_size(Split::test, 0).bytes, 1'290'590 - 1);  // the first token is a space
}

TEST_F(RealData, ParquetGivesTheTokensOfTheText) {
  const auto print = [&](const std::string& files, const std::string& keys) {
    const auto data =
        prepare(fmt::format("{{files: real/{}, split_names: none, {}}}", files, keys));
    return data->fingerprint() + data->fingerprint(Split::valid);
  };
  EXPECT_EQ(print("formats/parquet/wikitext-103-raw-v1", kGpt2),
            print("wikitext-103-raw/wiki.valid.raw", kGpt2));
  EXPECT_EQ(print("formats/parquet/wikitext-103-v1", "tokenizer: word"),
            print("wikitext-103/wiki.test.tokens", "tokenizer: word"));
  EXPECT_TRUE(refuses([&] { print("formats/parquet", "text_field: body"); },
                      {".parquet", "one of: 'text'"}));
}

TEST_F(RealData, OtherTrainersTokensDecodeToText) {
  const auto megatron =
      prepare(fmt::format("{{files: {0}meg-gpt2-openwebtext_text_document, valid_tokens: 45,"
                          " tokenizer: [{0}gpt2-tiny-vocab.json, {0}gpt2-tiny-merges.txt]}}",
                          "real/formats/megatron/"));
  EXPECT_EQ(megatron->token_count(Split::train), 1'361'800);
  EXPECT_EQ(std::ranges::count(tokens_of(*megatron, Split::train), 4999), 999);

  const auto llmc = prepare(fmt::format("{{files: {0}, valid_files: {0}*_val.bin, {1}}}",
                                        "real/formats/llmc_rebuilt/", kGpt2));
  EXPECT_EQ(llmc->token_count(Split::train), 305'260);
  EXPECT_EQ(llmc->token_count(Split::valid), 32'768);
  EXPECT_NE(text_of(*llmc, Split::valid).find("First Citizen:\n"), std::string::npos);
}

TEST_F(RealData, PileSubsetsHaveTheirBytes) {
  const auto data =
      prepare(fmt::format("{{files: real/formats/c4-sample.json.gz, valid_files: "
                          "real/pile/pile_test_sample.jsonl.zst,"
                          " test_files: real/pile/one_record, exclude_subsets: EuroParl, {}}}",
                          kGpt2),
              2);
  const std::vector<std::string> names = data->subset_names();
  std::map<std::string, std::int64_t> bytes;
  for (int subset = 0; subset < std::ssize(names); ++subset) {
    bytes[names[subset]] = data->text_size(Split::valid, 0, subset).bytes;
  }
  EXPECT_FALSE(bytes.contains("EuroParl"));
  bytes[names[0]] += std::ssize(data->tokenizer()->token_text(
      data->evaluation_batch(Split::valid, {.length = 1}, 0, 1).inputs[0]));  // no target
  EXPECT_EQ(bytes["Github"], 4'376'274);
  EXPECT_EQ(bytes["Wikipedia (en)"], 3'955'052);
  EXPECT_EQ(bytes["DM Mathematics"], 3'277'600);
}

}  // namespace
}  // namespace posweep::testing
