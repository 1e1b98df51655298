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

TEST_F(RealData, TinyShakespeareSplitsAsInNanoGpt) {
  const auto data = prepare("{files: real/tinyshakespeare/input.txt, tokenizer: char}", 2);
  EXPECT_EQ(data->vocabulary_size(), 65);
  EXPECT_EQ(data->token_count(Split::train), 1'003'854);
  EXPECT_EQ(data->token_count(Split::valid), 111'540);
  EXPECT_TRUE(text_of(*data, Split::train).starts_with("First Citizen:\n"));
}

}  // namespace
}  // namespace posweep::testing
