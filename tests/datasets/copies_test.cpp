#include <fmt/format.h>

#include <algorithm>

#include "datasets/prepare/prepared.h"
#include "support/random.h"
#include "support/text.h"
#include "tests/datasets/fixture.h"

namespace posweep::testing {
namespace {

namespace fs = std::filesystem;
using Texts = std::vector<std::string>;

std::string records(const Texts& texts) {
  std::string lines;
  for (const std::string& text : texts) {
    const Config subset = Config::text(trim(text).size() % 2 == 0 ? "even" : "odd");
    lines += Config::map({{"text", Config::text(text)}, {"from", subset}}).canonical() + "\n";
  }
  return lines;
}

/// A line that is long enough to be a passage.
std::string sentence(int number) {
  return fmt::format("This is sentence number {}, which goes on for long enough to stand alone.\n",
                     number);
}

class Copies : public DataTest {
 protected:
  std::shared_ptr<const Dataset> dropping(const std::string& keys, int threads = 1) const {
    return prepare("{held_out_copies: drop, " + keys + "}", threads);
  }
  std::string trained(const std::string& keys) const {
    return text_of(*dropping(keys), Split::train);
  }
  std::int64_t note(const std::string& key) const {
    const fs::path prepared = fs::directory_iterator(prepared_root())->path();
    return read_manifest(prepared).at("notes").at(key).as_integer(key);
  }
};

TEST_F(Copies, ACorpusWithCopiesIsTheCorpusWithoutThem) {
  for (int seed = 0; seed < 6; ++seed) {
    const RandomKey key(seed);
    const Texts held = {"held\nout", "ok", sentence(seed), "for the\ntest"};
    const Texts forms = {"held\r\nout\r\n", "ok", " " + sentence(seed), "for the\ntest\n"};
    Texts clean = {"the first", sentence(seed) + "and more"};
    Texts leaky = clean;
    for (int index = 0; index < 12; ++index) {
      const std::int64_t choice = key.below(8, index);
      leaky.push_back(choice < 4 ? forms[choice] : clean.emplace_back(fmt::format("ok {}", index)));
    }
    leaky.insert(leaky.begin(), seed % 2, held[0]);
    folder.write("clean.jsonl", records(clean));
    folder.write("leaky.jsonl", records(leaky));
    folder.write("valid.jsonl", records({held.begin(), held.end() - 1}));
    folder.write("test.jsonl", records({held.back()}));
    const std::string keys =
        fmt::format("valid_files: valid.jsonl, test_files: test.jsonl, tokenizer: {}",
                    seed % 3 == 0 ? "byte" : "byte-eot");
    fs::remove_all(prepared_root());
    const auto inspected =
        source("{held_out_copies: drop, files: leaky.jsonl, " + keys + "}")->inspect(2);
    const auto data = dropping("files: leaky.jsonl, " + keys);
    EXPECT_EQ(note("copied_documents"), std::ssize(leaky) - std::ssize(clean));
    EXPECT_EQ(data->fingerprint(), prepare("{files: clean.jsonl, " + keys + "}")->fingerprint());
    EXPECT_EQ(data->fingerprint(), dropping("files: clean.jsonl, " + keys)->fingerprint());
    EXPECT_EQ(data->fingerprint(), inspected.fingerprint);
  }
}

TEST_F(Copies, TheTailStaysAsItIsAndItsEarlierCopiesGo) {
  folder.write("a.jsonl", records({"cut here", "a", "last one", "bb", "cut here", "last one"}));
  for (const std::string tokenizer : {"byte", "char"}) {
    const std::string keys =
        "files: a.jsonl, subset_field: from, valid_tokens: 13, tokenizer: " + tokenizer;
    const auto data = dropping(keys);
    EXPECT_EQ(text_of(*data, Split::train), "a\nbb\ncut ");
    EXPECT_EQ(data->fingerprint(Split::valid),
              prepare("{" + keys + "}")->fingerprint(Split::valid));
    EXPECT_EQ(data->evaluation_batch(Split::train, {.length = 4}, 0, 1).subsets,
              (std::vector<std::int32_t>{1, 0, 0, 0}));
  }
}

TEST_F(Copies, ARecordThatALimitCutsIsKnownByAllOfItsText) {
  folder.write("a.jsonl", records({"same start, a", "same start, b", "same start, c"}));
  folder.write("valid.jsonl", records({"same start, b", "same start, c"}));
  EXPECT_EQ(trained("files: a.jsonl, valid_files: valid.jsonl, valid_tokens: 4"),
            "same start, a\nsame start, c");
  EXPECT_EQ(trained("files: a.jsonl, valid_files: valid.jsonl, max_tokens: 20"), "same start, a");
}

TEST_F(Copies, ACorpusOfNothingButCopiesIsRefused) {
  folder.write("a.jsonl", records(Texts(45, "the same every time")));
  folder.write("a.txt", sentence(1) + sentence(1) + sentence(1));
  std::string text;
  for (int line = 0; line < 995; ++line) {
    text += sentence(line % 10);
  }
  std::ranges::replace(text, '\n', '\r');
  folder.write("b.txt", text);
  for (const char* keys : {"files: a.jsonl", "files: a.txt, valid_fraction: 0.5", "files: b.txt"}) {
    EXPECT_TRUE(refuses([&] { dropping(keys); }, {"nothing to train on but copies"})) << keys;
  }
}

TEST_F(Copies, RunningTextLosesPassagesButNotShortLines) {
  std::string verse;
  for (int line = 0; line < 12; ++line) {
    verse += fmt::format("line {:02} of a poem\n", line);
  }
  const std::string own = "ROMEO:\n" + sentence(2);
  folder.write("valid.txt", "ROMEO:\n\n" + sentence(1) + verse);
  folder.write("valid.jsonl", records({"ROMEO:", sentence(1), verse}));
  folder.write("a.txt", verse + own + "\n" + sentence(1) + own);
  folder.write("a.jsonl", records({verse, own, sentence(1), own}));
  for (const char* keys :
       {"files: a.txt, valid_files: valid.txt", "files: a.txt, valid_files: valid.jsonl",
        "files: a.jsonl, valid_files: valid.txt"}) {
    EXPECT_EQ(trained(keys), own + own) << keys;
  }
  folder.write("all.txt", sentence(1) + own + sentence(1));
  EXPECT_EQ(trained("files: all.txt, valid_tokens: 10"),
            own + sentence(1).substr(0, sentence(1).size() - 10));
}

TEST_F(Copies, AHeaderOfManyFilesStaysButACopyOfAFileGoes) {
  for (int number = 0; number < 6; ++number) {
    folder.write(fmt::format("{}/{}.txt", number < 5 ? "held" : "all", number),
                 fmt::format("{}{}\n", sentence(0), number));
  }
  folder.write("all/copy.txt", sentence(0) + "3\r\n");
  EXPECT_EQ(trained("files: all, valid_files: held"), sentence(0) + "5\n");
}

TEST_F(Copies, ReadyMadeTokensAreDocumentsBetweenSeparators) {
  folder.write("a.bin", "\1\2\11\3\4\11\1\2\3\11\5\6");
  folder.write("valid.bin", "\5\6\11\3\4");
  folder.write("copy.bin", "\5\6\11\3\4");
  const std::string keys = "valid_files: valid.bin, format: uint8, vocabulary_size: 10";
  EXPECT_EQ(tokens_of(*dropping("files: a.bin, end_of_text: 9, " + keys), Split::train),
            (std::vector<std::uint32_t>{1, 2, 9, 1, 2, 3, 9}));
  EXPECT_EQ(dropping("files: [copy.bin, a.bin], " + keys)->token_count(Split::train), 12);
}

TEST_F(Copies, ThreadsDoNotChangeWhatIsDropped) {
  std::string text;
  for (int line = 0; line < 30'000; ++line) {
    text += sentence(line % 15'000);
  }
  folder.write("a.txt", text);
  const std::string keys = "files: a.txt, max_tokens: 1500k, valid_tokens: 10k";
  const auto alone = dropping(keys);
  EXPECT_NEAR(alone->token_count(Split::train), 1'480'000, 500);
  fs::remove_all(prepared_root());
  EXPECT_EQ(dropping(keys, 8)->fingerprint(), alone->fingerprint());
}

}  // namespace
}  // namespace posweep::testing
