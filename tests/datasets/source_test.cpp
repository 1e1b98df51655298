#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <future>
#include <thread>

#include "datasets/appended_file.h"
#include "datasets/catalog.h"
#include "datasets/prepare/once.h"
#include "datasets/prepare/prepared.h"
#include "support/files.h"
#include "support/lease.h"
#include "tests/datasets/fixture.h"

namespace posweep::testing {
namespace {

namespace fs = std::filesystem;
using Source = DataTest;

TEST_F(Source, HoldsOutTheEndOfTheText) {
  folder.write("a.txt", "abcdefghijklmnopqrst");
  const auto data = prepare("{files: a.txt}");
  EXPECT_EQ(data->vocabulary_size(), 256);
  EXPECT_EQ(text_of(*data, Split::train), "abcdefghijklmnopqr");
  EXPECT_EQ(text_of(*data, Split::valid), "st");
  EXPECT_EQ(data->token_count(Split::test), 0);
  EXPECT_EQ(text_of(*prepare("{files: a.txt, valid_fraction: 0.3}"), Split::valid), "opqrst");
  EXPECT_EQ(text_of(*prepare("{files: a.txt, valid_tokens: 3}"), Split::valid), "rst");
  EXPECT_EQ(prepare("{files: a.txt, tokenizer: Char}")->vocabulary_size(), 20);
}

TEST_F(Source, FindsFoldersAndPatternsInOrder) {
  folder.write("my [1], text/b.txt", "bb");
  folder.write("my [1], text/a.txt", "aa\n");
  folder.write("my [1], text/c/d.md", "dd");
  folder.write("my [1], text/.hidden", "no");
  folder.write("my [1], text/valid.txt", "vv");
  const auto train = [&](const std::string& files) {
    const std::string entry = "{valid_files: 'my [1], text/valid.txt', files: " + files + "}";
    return text_of(*prepare(entry), Split::train);
  };
  EXPECT_EQ(train("'my [1], text/'"), "aa\nbb\ndd");
  EXPECT_EQ(train("'my [1], text/*.txt'"), "aa\nbb");
  EXPECT_EQ(train("['**/*.md', '*/b.txt', '**/b.t?t']"), "dd\nbb");
}

TEST_F(Source, ResolvedEntriesReadBackFromAnywhere) {
  for (const char* entry :
       {"{name: 'a, b/c', files: ./a.txt, tokenizer: [v.json, m.txt], exclude_subsets: x}",
        "{files: [http://127.0.0.1/a.txt, b/], vocabulary_size: 5e4}", "WikiText-103", "pile",
        "{name: pile, shards: all, max_tokens: 2.5B, folder: here}", "addition", "minesweeper",
        "{name: mine, type: tinyshakespeare, valid_fraction: 0.2}"}) {
    const auto first = source(entry);
    const auto again = read_dataset_source(parse_yaml(first->resolved().json(), "stored"), "/else");
    EXPECT_EQ(again->resolved().canonical(), first->resolved().canonical());
    EXPECT_EQ(again->name(), first->name());
  }
  EXPECT_EQ(source("{files: data/books/*.txt}")->name(), "books");
}

TEST_F(Source, FingerprintFollowsContentOnly) {
  const fs::path file = folder.write("a.txt", "the same text, twice over");
  folder.write("other/b.md", "the same text, twice over");
  const auto first = prepare("{name: a, files: a.txt}");
  EXPECT_EQ(prepare("{name: b, files: other}")->fingerprint(), first->fingerprint());
  EXPECT_NE(prepare("{files: a.txt, tokenizer: char}")->fingerprint(), first->fingerprint());

  const auto modified = fs::last_write_time(file);
  folder.write("a.txt", "the same text, twice oveR");
  fs::last_write_time(file, modified);
  const auto changed = prepare("{name: a, files: a.txt}");
  EXPECT_EQ(changed->fingerprint(), first->fingerprint());
  EXPECT_NE(changed->fingerprint(Split::valid), first->fingerprint(Split::valid));
}

TEST_F(Source, ALargeFileIsEstimatedAndItsChangeNoticed) {
  constexpr std::int64_t kSize = 70'000'000;
  const auto modified = fs::file_time_type::clock::now();
  for (const char letter : {'a', 'b'}) {
    const fs::path file = folder.write("a.txt", std::string(5000, letter));
    fs::resize_file(file, kSize);
    fs::last_write_time(file, modified);
    EXPECT_EQ(text_of(*prepare("{files: a.txt, max_tokens: 20}"), Split::valid),
              std::string(2, letter));
  }
  const DatasetFacts facts = source("{files: a.txt}")->inspect(8);
  EXPECT_FALSE(facts.fingerprint);
  EXPECT_EQ(facts.valid_tokens, 5'000'000);
  EXPECT_EQ(facts.train_tokens, kSize - 5'000'000);
}

TEST_F(Source, InspectingWritesNothingAndIsExactForASmallCorpus) {
  folder.write("a.txt", "some words, and then some more");
  const auto text = source("{files: a.txt, tokenizer: char}");
  const DatasetFacts facts = text->inspect(4);
  EXPECT_TRUE(fs::is_empty(cache.path()));
  EXPECT_GT(facts.bytes_to_prepare, 0);
  const auto data = text->prepare(4, 1);
  EXPECT_EQ(facts.fingerprint, data->fingerprint());
  EXPECT_EQ(facts.train_tokens, 27);
  EXPECT_EQ(text->inspect(4).bytes_to_prepare, 0);
}

TEST_F(Source, BuiltInDatasetsAreEstimatedWithoutDownloading) {
  const DatasetFacts pile = source("{name: pile, max_tokens: 1M}")->inspect(1024);
  EXPECT_EQ(pile.vocabulary_size, 50'257);
  EXPECT_EQ(pile.train_tokens, 1'000'000);
  EXPECT_EQ(pile.bytes_to_prepare, 6'000'000);
  EXPECT_FALSE(pile.fingerprint);
  EXPECT_EQ(source("tinyshakespeare")->inspect(8).train_tokens, 1'003'854);
  EXPECT_TRUE(fs::is_empty(cache.path()));
}

TEST_F(Source, TooLittleTextIsRefusedAndLeavesNothing) {
  for (const char* text : {"", "a", "0123456789"}) {
    folder.write("a.txt", text);
    for (const char* tokenizer : {"byte", "char", "word"}) {
      const auto tiny =
          source(fmt::format("{{files: a.txt, valid_tokens: 2, tokenizer: {}}}", tokenizer));
      EXPECT_TRUE(refuses([&] { tiny->inspect(8); }, {"sweep.yaml:1", "too short", "needs 9"}));
      EXPECT_TRUE(refuses([&] { tiny->prepare(8, 1); }, {"too short"}));
    }
  }
  EXPECT_TRUE(fs::is_empty(prepared_root()));
  EXPECT_EQ(source("{files: a.txt, valid_tokens: 2}")->prepare(7, 1)->token_count(Split::train), 8);
}

TEST_F(Source, BadEntriesNameTheirFault) {
  folder.write("a.txt", "enough text for a window");
  folder.write("wiki/wiki.train.tokens", " a b c \n");
  folder.write("wiki/wiki.valid.tokens", " a b c \n");
  folder.write("wiki/wiki.test.tokens", " a b c \n");
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"wikitext103", "did you mean 'wikitext-103'"},
      {"corpus.txt", "files: corpus.txt"},
      {"{name: x, file: a.txt}", "did you mean 'files'"},
      {"{name: x, tokenizer: byte}", "needs files"},
      {"{files: []}", "is empty"},
      {"{files: b.txt}", "has no file at"},
      {"{files: a.txt, valid_files: a.txt}", "no files to train on"},
      {"{files: a.txt, tokenizer: chars}", "did you mean 'char'"},
      {"{files: a.txt, tokenizer: t.json}", "no tokenizer file"},
      {"{files: a.txt, valid_fraction: 10}", "below 1"},
      {"{files: a.txt, valid_fraction: 0.1, valid_tokens: 5}", "remove one"},
      {"{files: a.txt, tokenizer: none}", "vocabulary_size must say"},
      {"{files: a.txt, vocabulary_size: 9, tokenizer: byte}", "has 256 ids"},
      {"{files: {url: 'http://127.0.0.1/a', sha256: abc}}", "64 hexadecimal"},
      {"{name: pile, shards: 30}", "at most 29"},
      {"{name: pile, exclude_subsets: GitHub}", "did you mean 'Github'"},
      {"{name: pile, folder: wiki}", "needs train/00.jsonl.zst"},
      {"{name: wikitext-2, folder: wiki}", "needs wiki.train.raw"},
      {"{name: wikitext-103-word, folder: wiki}", "has 3760 lines in its valid split"},
  };
  for (const auto& [entry, message] : cases) {
    EXPECT_TRUE(refuses([&] { source(entry)->inspect(2); }, {"sweep.yaml:1", message})) << entry;
  }
  EXPECT_TRUE(refuses([&] { prepare("{name: wikitext-103-word, folder: wiki, max_tokens: 3}"); },
                      {"has 3760 lines"}));
  EXPECT_EQ(prepare("{name: wikitext-2-word, folder: wiki, verify: no}")->vocabulary_size(), 5);
  folder.write("input.txt", "not by Shakespeare");
  EXPECT_TRUE(refuses([&] { prepare("{name: tinyshakespeare, folder: .}"); }, {"SHA-256"}));
}

TEST_F(Source, AFileNamedAsASplitIsNotTrainedOnByAccident) {
  int number = 0;
  const auto entry = [&](const std::string& name, const std::string& keys = "") {
    const std::string corpus = fmt::format("corpus{}", ++number);
    folder.write(corpus + "/notes.txt", "enough text for a window");
    folder.write(corpus + "/" + name, R"({"text": "more"})");
    return source(fmt::format("{{files: {}, {}}}", corpus, keys));
  };
  for (const char* name :
       {"test.txt", "Valid", "val-00-of-02.md", "test_set.txt.gz", "dev/a.py", "wiki.test.raw",
        "corpus.valid", "eval_news.jsonl", "a/test_data/b.c", "held-out.txt", "TestSet/a.md",
        "valid_wiki.txt", "test-en.txt", "valid.de-en.en", "testdata.txt"}) {
    EXPECT_TRUE(
        refuses([&] { entry(name)->inspect(2); }, {name, "test_files", "split_names: none"}));
  }
  for (const char* name :
       {"test_parser.py", "parser_test.go", "the_test_of_time.txt", "latest.txt"}) {
    EXPECT_EQ(entry(name)->inspect(2).train_tokens, 26) << name;
  }
  EXPECT_EQ(entry("test/a.py", "split_names: none")->inspect(2).train_tokens, 26);

  // The name of the folder is no request for its test file.
  folder.write("my_eval/train.txt", "enough text for a window");
  folder.write("my_eval/test.txt", "held out");
  EXPECT_TRUE(refuses([&] { prepare("{files: my_eval}"); }, {"test.txt"}));
  EXPECT_EQ(prepare("{files: my_eval, valid_files: my_eval/test.txt}")->token_count(Split::train),
            24);
}

TEST_F(Source, ADatasetsOtherSplitsAndMetadataAreNotTrainedOn) {
  for (const char* name :
       {"hub/data/train-0.jsonl", "hub/data/test-0.jsonl", "hub/data/Validation.jsonl"}) {
    folder.write(name, fmt::format(R"({{"text": "{}"}})", name));
  }
  for (const char* name : {"hub/README.md", "hub/dataset_infos.json", "test/wiki.train.raw",
                           "test/wiki.valid.raw", "test/LICENSE", "code/README.md", "code/main.py",
                           "code/test_a.py", "code/train.py", "code/z_latest.py"}) {
    folder.write(name, name);
  }
  folder.write("held.txt", "held out");
  std::string said;
  const auto train = [&](const std::string& files) {
    ::testing::internal::CaptureStderr();
    const auto data = prepare("{valid_files: held.txt, files: " + files + "}");
    said = ::testing::internal::GetCapturedStderr();
    return text_of(*data, Split::train);
  };
  EXPECT_EQ(train("hub"), "hub/data/train-0.jsonl");
  EXPECT_NE(said.find("left out of training: 'data/Validation.jsonl', 'data/test-0.jsonl';"),
            std::string::npos)
      << said;
  EXPECT_EQ(train("'hub/*/*.jsonl'"), "hub/data/train-0.jsonl");
  EXPECT_EQ(train("'test/*'"), "test/wiki.train.raw");
  EXPECT_EQ(train("['hub/data/test-*', hub/README.md]"), "hub/data/test-0.jsonl\nhub/README.md");
  EXPECT_EQ(said.find("warning"), std::string::npos) << said;
  EXPECT_EQ(train("code"),
            "code/README.md\ncode/main.py\ncode/test_a.py\ncode/train.py\ncode/z_latest.py");
  EXPECT_EQ(said.find("warning"), std::string::npos) << said;
}

TEST_F(Source, KnowsRecordsBehindAByteOrderMarkOrABlankLine) {
  folder.write("records", "\xEF\xBB\xBF\n{\"text\": \"only this\"}\n");
  EXPECT_EQ(text_of(*prepare("{files: records, valid_tokens: 5}"), Split::train), "only");
}

TEST_F(Source, ThreadsAndLimitsKeepTheTokens) {
  std::string text;
  for (int line = 0; text.size() < 3'000'000; ++line) {
    text += fmt::format("line {} of é\r\n", line % 1000);
  }
  folder.write("a.txt", text + "§");
  for (const std::string tokenizer : {"char", "word"}) {
    const std::string entry = "{files: a.txt, valid_tokens: 2, tokenizer: " + tokenizer;
    const std::string alone = prepare(entry + "}", 1)->fingerprint();
    fs::remove_all(prepared_root());
    const auto threaded = prepare(entry + "}", 8);
    EXPECT_EQ(threaded->fingerprint(), alone);
    const auto limited = prepare(entry + ", max_tokens: 12}", 8);
    EXPECT_EQ(text_of(*limited, Split::train),
              tokenizer == "char" ? "line 0 of " : "line 0 of é \nline 1 of é \n");
  }
}

TEST_F(Source, WordsAreNumberedByFrequency) {
  folder.write("train.txt", " b a b \n\nc b a\n");
  folder.write("valid.txt", "a new\n");
  const auto data = prepare("{files: train.txt, valid_files: valid.txt, tokenizer: word}");
  EXPECT_EQ(data->tokenizer()->saved(), "<eos>\nb\na\nc\n<unk>\n");
  EXPECT_EQ(tokens_of(*data, Split::valid), (std::vector<std::uint32_t>{2, 4, 0}));
  EXPECT_EQ(data->text_size(Split::train, 0).words, data->token_count(Split::train) - 1);
  EXPECT_EQ(data->text_size(Split::train, 0).bytes, 0);
}

TEST_F(Source, CountsTheWordsAndBytesOfTheTargets) {
  folder.write("train.txt", "abc");
  folder.write("valid.txt", "_día  de 日本\nx");
  const auto data = prepare("{files: train.txt, valid_files: valid.txt, tokenizer: char}");
  EXPECT_EQ(data->text_size(Split::valid, 0).bytes, 17);
  EXPECT_EQ(data->text_size(Split::valid, 0).words, 5);
  EXPECT_EQ(data->text_size(Split::valid, 6).bytes, 7);
  EXPECT_EQ(data->text_size(Split::valid, 6).words, 2);
}

TEST_F(Source, CallersThatStartTogetherDoTheWorkOnce) {
  std::atomic<int> fills = 0;
  std::vector<std::future<void>> callers(6);
  for (auto& caller : callers) {
    caller = std::async(std::launch::async, [&] {
      produce_once(cache.path() / "made", [&](const fs::path& work) {
        ++fills;
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
        write_file(work / "file", "whole");
      });
      EXPECT_EQ(read_file(cache.path() / "made/file"), "whole");
    });
  }
  std::ranges::for_each(callers, &std::future<void>::get);
  EXPECT_EQ(fills, 1);
}

TEST_F(Source, WorkOfAnotherHostIsAwaitedAndThenContinued) {
  const auto theirs =
      Lease::claim(cache.path() / "leases/made", {}, {.host = "far"}, {.lifetime = 1e9});
  cache.write("made.partial@1/file", "begun");
  auto caller = std::async(std::launch::async, [&] {
    produce_once(cache.path() / "made",
                 [](const fs::path& work) { append_to_file(work / "file", "!"); });
  });
  EXPECT_EQ(caller.wait_for(std::chrono::milliseconds(300)), std::future_status::timeout);
  theirs->release();
  caller.get();
  EXPECT_EQ(read_file(cache.path() / "made/file"), "begun!");
}

TEST_F(Source, WorkThatWasLeftWithoutALeaseIsContinued) {
  cache.write("made.partial@elsewhere@1-0/file", "begun");  // Release 0.1 named its work so.
  produce_once(cache.path() / "made",
               [](const fs::path& work) { append_to_file(work / "file", "!"); });
  EXPECT_EQ(read_file(cache.path() / "made/file"), "begun!");
}

TEST_F(Source, AFailureFreesTheLeaseAndKeepsTheWork) {
  const auto fail = [](const fs::path& work) {
    write_file(work / "file", "begun");
    throw std::runtime_error("the disk is full");
  };
  EXPECT_THROW(produce_once(cache.path() / "made", fail), std::runtime_error);
  EXPECT_FALSE(newest_lease(cache.path() / "leases/made", {.host = "far"}).held);
  EXPECT_EQ(read_file(cache.path() / "made.partial@1/file"), "begun");
}

TEST_F(Source, AWriterThatWasTakenOverDoesNoHarm) {
  AppendedFile first(cache.path() / "tokens", 0);
  first.append("abc");
  AppendedFile second(cache.path() / "tokens", 2);
  first.append("de");
  second.append("cdef");
  EXPECT_EQ(read_file(cache.path() / "tokens"), "abcdef");
}

TEST_F(Source, VersionOneOpensAndIsStillWhatWeWrite) {
  const auto stored = dataset_from_corpus(open_prepared(fixture("prepared/version-1")));
  EXPECT_EQ(text_of(*stored, Split::valid), "ght.\nOrder is a kind of signal.");
  EXPECT_EQ(stored->subset_names(), (std::vector<std::string>{"tides", "notes"}));
  // Run ids and every result depend on these two.
  const auto fresh =
      prepare(fmt::format("{{files: '{}', tokenizer: char, subset_field: from, valid_tokens: 31}}",
                          fixture("prepared/source.jsonl").string()));
  EXPECT_EQ(fresh->fingerprint(), stored->fingerprint());
  EXPECT_EQ(fresh->fingerprint(Split::valid), stored->fingerprint(Split::valid));
  const Batch batch = stored->training_batch(1, 6, 9, 4);
  EXPECT_EQ(stored->tokenizer()->decode(
                std::vector<std::uint32_t>(batch.inputs.begin(), batch.inputs.end())),
            ", and  out afloods.\nIt g");
}

void flip_bit(const fs::path& file, std::streamoff place) {
  std::fstream stream(file, std::ios::in | std::ios::out | std::ios::binary);
  const int byte = stream.seekg(place).get();
  stream.seekp(place).put(static_cast<char>(byte ^ 1));
}

TEST_F(Source, AnyChangeToSmallPreparedDataIsFound) {
  const fs::path copy = folder.path() / "copy";
  fs::copy(fixture("prepared/version-1"), copy);
  const auto size_of = [&](const char* name) {
    return static_cast<std::streamoff>(fs::file_size(copy / name));
  };
  for (const auto& [name, place] : {std::pair{"train.tokens", std::streamoff{3}},
                                    {"train.tokens", size_of("train.tokens") - 1},
                                    {"train.subsets", size_of("train.subsets") - 7},
                                    {"vocabulary.txt", 2}}) {
    flip_bit(copy / name, place);
    EXPECT_TRUE(refuses([&] { open_prepared(copy); }, {copy.string(), "damaged", "fingerprint"}))
        << name;
    flip_bit(copy / name, place);
  }
  EXPECT_EQ(open_prepared(copy).splits[Split::valid].count, 31);
}

TEST_F(Source, LargePreparedDataIsHashedIfWrittenToAndCheckedAsItIsRead) {
  constexpr std::int64_t kPlace = 9'000'000;
  fs::resize_file(folder.write("a.txt", std::string(5000, 'a')), 17'000'000);
  prepare("{files: a.txt, valid_tokens: 100}");
  const fs::path prepared = cache_entries().at(0).folder;
  const fs::path tokens = prepared / "train.tokens";
  const auto written = fs::last_write_time(tokens);
  fs::last_write_time(prepared / "manifest.json", written - std::chrono::hours(1));
  open_prepared(prepared);  // as after a copy
  EXPECT_GE(fs::last_write_time(prepared / "manifest.json"), written);

  flip_bit(tokens, kPlace);
  fs::last_write_time(tokens, written);
  const Corpus corpus = open_prepared(prepared);
  std::vector<std::int64_t> ids(5000);
  corpus.read(Split::train, 0, ids);
  corpus.read(Split::train, corpus.splits[Split::train].count - 5000, ids);
  EXPECT_TRUE(refuses([&] { corpus.read(Split::train, kPlace - 4999, ids); },
                      {prepared.string(), "checksums"}));

  fs::remove(prepared / "train.checksums");  // as release 0.1 left it
  open_prepared(prepared).read(Split::train, 0, ids);
  fs::last_write_time(tokens, written + std::chrono::hours(1));
  EXPECT_TRUE(refuses([&] { open_prepared(prepared); }, {prepared.string(), "train.tokens"}));
}

TEST_F(Source, DamagedOrNewerPreparedDataIsRefused) {
  folder.write("a.txt", "enough text for a window");
  prepare("{files: a.txt}");
  const fs::path prepared = cache_entries().at(0).folder;
  fs::resize_file(prepared / "train.tokens", 23);
  EXPECT_TRUE(refuses([&] { prepare("{files: a.txt}"); }, {"damaged", "train.tokens", "delete"}));
  write_file(prepared / "manifest.json", R"({"format_version": 2})");
  EXPECT_TRUE(refuses([&] { prepare("{files: a.txt}"); }, {"format version 2", "upgrade"}));
}

}  // namespace
}  // namespace posweep::testing
