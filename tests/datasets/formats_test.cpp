#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>
#include <zstd.h>

#include "datasets/catalog.h"
#include "datasets/formats/read.h"
#include "datasets/prepare/prepared.h"
#include "datasets/utf8.h"
#include "support/files.h"
#include "tests/datasets/fixture.h"

namespace posweep::testing {
namespace {

using namespace std::string_literals;
using Members = std::vector<std::pair<std::string, std::string>>;

std::string archived(const Members& members, const std::function<void(archive*)>& choose_format) {
  std::string bytes(1 << 16, '\0');
  std::size_t used = 0;
  archive* writer = archive_write_new();
  choose_format(writer);
  archive_write_set_bytes_in_last_block(writer, 1);
  archive_write_open_memory(writer, bytes.data(), bytes.size(), &used);
  for (const auto& [name, content] : members) {
    archive_entry* entry = archive_entry_new();
    archive_entry_set_pathname(entry, name.c_str());
    archive_entry_set_filetype(entry, AE_IFREG);
    archive_entry_set_size(entry, std::ssize(content));
    archive_write_header(writer, entry);
    archive_write_data(writer, content.data(), content.size());
    archive_entry_free(entry);
  }
  archive_write_free(writer);
  return bytes.substr(0, used);
}

std::string zip(const Members& members) { return archived(members, archive_write_set_format_zip); }

std::string gzip(const std::string& text) {
  return archived({{"data", text}}, [](archive* writer) {
    archive_write_set_format_raw(writer);
    archive_write_add_filter_gzip(writer);
  });
}

std::string zstd(const std::string& text) {
  std::string frame(ZSTD_compressBound(text.size()), '\0');
  return frame.substr(0, ZSTD_compress(frame.data(), frame.size(), text.data(), text.size(), 1));
}

template <typename Integer>
std::string packed(const std::vector<Integer>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Integer)};
}

class Formats : public DataTest {
 protected:
  std::shared_ptr<const Dataset> read(const std::string& name, const std::string& content,
                                      const std::string& keys = "") const {
    folder.write(name, content);
    return prepare(fmt::format("{{files: '{}', valid_tokens: 2, {}}}", name, keys));
  }

  std::string text(const std::string& name, const std::string& content,
                   const std::string& keys = "") const {
    const auto data = read(name, content, keys);
    return text_of(*data, Split::train) + text_of(*data, Split::valid);
  }

  static std::int64_t note(const std::string& key) {
    return read_manifest(cache_entries().at(0).folder).at("notes").at(key).as_integer(key);
  }

  ::testing::AssertionResult refused(const std::string& name, const std::string& content,
                                     std::initializer_list<std::string_view> parts,
                                     const std::string& keys = "") const {
    const auto before = cache_entries().size();
    const auto result = refuses([&] { read(name, content, keys); }, parts);
    EXPECT_EQ(cache_entries().size(), before);
    return result;
  }
};

TEST_F(Formats, WindowsTextIsOrdinary) {
  EXPECT_EQ(text("a.txt", "\xEF\xBB\xBFone\r\n\r\ntwo\rthree"), "one\n\ntwo\rthree");
}

TEST_F(Formats, InvalidUtf8IsReplacedAndCounted) {
  EXPECT_EQ(text("a.txt", "a\xFF-\xE2\x82-\xED\xA0\x80-\0 end"s), "a�-�-���-\0 end"s);
  EXPECT_EQ(note("replaced_sequences"), 5);
}

TEST_F(Formats, NothingIsLostAtTheEdgeOfABlock) {
  for (std::size_t back = 1; back <= 6; ++back) {
    const std::string start(Stream::kBlock - back, 'a');
    EXPECT_TRUE(text("a.txt", start + "😀\r\nend") == start + "😀\nend") << back;
  }
}

TEST_F(Formats, OtherEncodingsAndFormatsAreNamed) {
  EXPECT_TRUE(refused("a.txt", "\xFF\xFEh\0i\0"s, {"a.txt", "iconv -f UTF-16 "}));
  EXPECT_TRUE(refused("a.jsonl", "\0{\0\"\0t\0e\0x\0t"s, {"a.jsonl", "UTF-16BE"}));
  EXPECT_TRUE(refused("a.gz", gzip("h\0e\0l\0l\0o\0"s), {"a.gz", "UTF-16LE"}));
  EXPECT_TRUE(refused("a.png", std::string(500, '\x89'), {"a.png", "not UTF-8 text"}));
  EXPECT_TRUE(refused("a.tar.gz", gzip(archived({{"a", "b"}}, archive_write_set_format_ustar)),
                      {"tar archive"}));
  EXPECT_TRUE(refused("a.parquet", "version https://git-lfs", {"git lfs pull"}));
}

TEST_F(Formats, JsonLinesAsPythonWritesThem) {
  EXPECT_EQ(
      text(
          "a.jsonl",
          "\xEF\xBB\xBF{\"text\": \"one\"}\r\n\r\n{\"text\": \"\"}\n{\"text\": null}\n"
          R"({"score": NaN, "id":123456789012345678901234, "text": "NaN \ud83d\ude00 \\ud800 \ud800!\udc00"})"
          "\n{\"text\": \"a\\r\\nb\xFF end\"}"),
      "one\nNaN 😀 \\ud800 �!�\na\r\nb� end");
  EXPECT_EQ(note("documents"), 3);
  EXPECT_EQ(note("empty_documents"), 2);
  EXPECT_EQ(note("replaced_sequences"), 3);
  EXPECT_EQ(text("a.json", R"({"a": {"b": "nested"}})", "text_field: a.b"), "nested");
  EXPECT_EQ(text("00", R"({"text": "sniffed"})"), "sniffed");
  EXPECT_EQ(text("00", R"({"text": "kept"})", "format: text"), R"({"text": "kept"})");
}

TEST_F(Formats, ATextOfNanIsEmptyAndHugeNumbersStayApart) {
  const auto data = read("a.jsonl", R"({"text": NaN, "from": 1}
{"text": "one", "from": 100000000000000000000001}
{"text": "two", "from": 100000000000000000000002})",
                         "subset_field: from");
  EXPECT_EQ(note("empty_documents"), 1);
  EXPECT_EQ(data->subset_names().size(), 2);
  EXPECT_TRUE(refused("b.jsonl", "{\"text\": " + std::string(2'000'000, '['), {"b.jsonl:1"}));
}

TEST_F(Formats, CsvAsPeopleSaveIt) {
  for (const char* content :
       {"id,text\n1,\"a, \"\"b\"\"\nc\"\n2,\n3,last",
        ("\xEF\xBB\xBFsep=;\r\nMy corpus;;\r\n\r\nText;id;\r\n\"a, "
         "\"\"b\"\"\r\nc\";1;\r\n;;\r\nlast;3;\r\n"),
        "id, text\r1, \"a, \"\"b\"\"\nc\" \rid, text\r3, last\r", "text\na, \"b\"\nc\nlast\n",
        "id\ttext\n1\ta, \"b\"\n2\tc\n3\tlast\n"}) {
    EXPECT_EQ(text("a.csv", content), "a, \"b\"\nc\nlast") << content;
  }
  EXPECT_EQ(text("a.tsv", "text\tid\n\"Go\" he said\t1\n\"so\"\t2"), "\"Go\" he said\n\"so\"");
  EXPECT_EQ(text("a.csv.gz", gzip("id|body\n1|packed"), "text_field: body"), "packed");
  EXPECT_EQ(text("a.csv", "id,text\n1,whole", "format: text"), "id,text\n1,whole");
  EXPECT_EQ(text("a.txt", "text, and more\nof it"), "text, and more\nof it");
}

TEST_F(Formats, AStrayQuoteBetweenTabsMergesNoRows) {
  EXPECT_EQ(text("a.tsv", "id\ttext\n1\t\"Go\n2\tnow\n3\the said \"so\"\n"),
            "\"Go\nnow\nhe said \"so\"");
  EXPECT_EQ(note("documents"), 3);
  EXPECT_TRUE(refused("a.tsv", "id\ttext\n1\t\"Go\n2\tnow\n", {"a.tsv:2", "never closed"}));
}

TEST_F(Formats, CsvRowsCrossTheEdgeOfABlock) {
  for (std::size_t back = 10; back <= 18; ++back) {
    const std::string start((2 * Stream::kBlock) - back, 'a');
    EXPECT_TRUE(text("a.csv", "n,text\r\n1,\"" + start + "\"\"\"\r\n2,end") == start + "\"\nend")
        << back;
  }
}

TEST_F(Formats, CsvThatDoesNotFitItsHeaderIsRefused) {
  const std::string good = "id,text\n1,\"two\nlines\"\n";
  EXPECT_TRUE(refused("a.csv", good + "2,one, two\n", {"a.csv:4", "3 cells", "header has 2"}));
  EXPECT_TRUE(refused("a.csv", good + "2,one\ntwo\n", {"a.csv:5", "1 cells"}));
  EXPECT_TRUE(refused("a.csv", good + "2,\"cut", {"a.csv:4", "never closed"}));
  EXPECT_TRUE(refused("a.csv", "text,id\na,1\n\"cut,2\nb,3\n", {"a.csv:3", "never closed"}));
  EXPECT_TRUE(refused("a.csv", good + "2,\"a\n\" \"b\"", {"a.csv:4", "after its closing quote"}));
  EXPECT_TRUE(refused("a.csv", good + "2,\"a \"b\" c\"", {"a.csv:4", "after its closing quote"}));
  EXPECT_TRUE(
      refused("a.csv", "kind,body\ntext,x\n", {"text_field", "'kind', 'body'", "format: text"}));
  EXPECT_TRUE(refused("a.csv", "text,text\na,b\n", {"two columns"}));
  EXPECT_TRUE(refused("a.csv", good, {"subset_field"}, "subset_field: from"));
}

TEST_F(Formats, ACorpusWithoutTextSaysWhy) {
  EXPECT_TRUE(refused("a.csv", "\n", {"a.csv", "the file is empty"}));
  EXPECT_TRUE(refused("a.csv", "id,text\n1,\n2,\n", {"'text' is empty in all 2 records"}));
}

TEST_F(Formats, AFieldIsNeverIgnored) {
  EXPECT_TRUE(refused("a.txt", "plain text", {"sets text_field", "format"}, "text_field: body"));
  folder.write("b.jsonl", R"({"body": "a record"})");
  EXPECT_EQ(text_of(*prepare("{files: [b.jsonl, a.txt], text_field: body, valid_tokens: 5}"),
                    Split::train),
            "a record\nplain");
}

TEST_F(Formats, ABadRecordIsNamedWithItsLine) {
  const std::string good = "{\"text\": \"fine\"}\n\n";
  EXPECT_TRUE(refused("a.jsonl", good + R"({"text": "cut)", {"a.jsonl:3", "JSON object"}));
  EXPECT_TRUE(refused("a.jsonl", good + R"({"body": "x"})", {"a.jsonl:3", "text_field", "'body'"}));
  EXPECT_TRUE(refused("a.jsonl", good + R"({"text": [1]})", {"a.jsonl:3", "must be a string"}));
  EXPECT_TRUE(refused("a.json", R"([{"text": "x"}])", {"a.json:1", "JSON array", "jq"}));
  EXPECT_TRUE(refused("a.jsonl", good, {"a.jsonl:1", "subset_field"}, "subset_field: from"));
}

TEST_F(Formats, SubsetsStayWithTheirTokens) {
  std::string lines;
  for (const auto& [subset, words] :
       Members{{"A", "aaaa"}, {"B", ""}, {"C", "c c"}, {"B", "b"}, {"A", "a a"}}) {
    lines += fmt::format("{{\"text\": \"{}\", \"meta\": {{\"pile_set_name\": \"{}\"}}}}\n", words,
                         subset);
  }
  folder.write("a.jsonl", lines);
  const auto data = prepare("{files: a.jsonl, valid_tokens: 11}");
  EXPECT_EQ(text_of(*data, Split::valid), "a\nc c\nb\na a");
  EXPECT_EQ(data->subset_names(), (std::vector<std::string>{"A", "C", "B"}));
  EXPECT_EQ(data->evaluation_batch(Split::valid, {.length = 5}, 0, 2).subsets,
            (std::vector<std::int32_t>{0, 1, 1, 1, 1, 2, 2, 0, 0, 0}));
  EXPECT_EQ(data->text_size(Split::valid, 0, 0).bytes, 4);
  EXPECT_EQ(data->text_size(Split::valid, 0, 1).words, 3);
  EXPECT_EQ(data->text_size(Split::valid, 6, 2).bytes, 1);
  EXPECT_EQ(text("a.jsonl", lines, "exclude_subsets: A"), "c c\nb");
  EXPECT_TRUE(refused("a.jsonl", lines, {"no subset 'a'"}, "exclude_subsets: a"));
}

TEST_F(Formats, CompressedFilesMayHaveSeveralFrames) {
  EXPECT_EQ(text("a.txt.gz", gzip("one ") + gzip("") + gzip("two")), "one two");
  EXPECT_EQ(text("a.jsonl.zst", zstd(R"({"text": "o)") + zstd(R"(ne two"})")), "one two");
  // A frame that declares a window of 2 GiB, with one raw block of 7 bytes.
  EXPECT_EQ(text("a.zst", "\x28\xB5\x2F\xFD\x00\xA8\x39\x00\x00one two"s), "one two");
}

TEST_F(Formats, ZipMembersAreReadAsFiles) {
  const std::string bytes = zip({{"w/train.txt", "train"},
                                 {"__MACOSX/._train.txt", "no"},
                                 {"w/more.jsonl.gz", gzip(R"({"text": "more"})")},
                                 {"valid.txt", "valid"}});
  EXPECT_EQ(text("a.zip", bytes), "train\nmore");
  EXPECT_TRUE(refused("b.zip", zip({{"a.txt", "a"}, {"test.txt", "b"}}), {"b.zip", "'test.txt'"}));
  const auto data = prepare("{files: a.zip/w, valid_files: 'a.zip/v*.txt'}");
  EXPECT_EQ(text_of(*data, Split::train), "train\nmore");
  EXPECT_EQ(text_of(*data, Split::valid), "valid");
  EXPECT_EQ(text_of(*prepare("{files: a.zip, valid_files: a.zip/valid.txt}"), Split::train),
            "train\nmore");
  EXPECT_TRUE(refuses([&] { prepare("{files: a.zip/x}"); }, {"has no file 'x'"}));
}

TEST_F(Formats, EveryTruncationOfAnArchiveIsRefused) {
  const std::string words = "some words that are compressed";
  for (const auto& [name, bytes] :
       Members{{"a.gz", gzip(words)}, {"a.zst", zstd(words)}, {"a.zip", zip({{"a", words}})}}) {
    for (std::size_t size = 0; size < bytes.size(); ++size) {
      folder.write(name, bytes.substr(0, size));
      EXPECT_TRUE(
          refuses([&] { source("{files: " + name + "}")->inspect(1); }, {name, "truncated"}))
          << size;
    }
  }
  std::string flipped = gzip(words);
  flipped[flipped.size() - 6] ^= 1;
  EXPECT_TRUE(refused("a.gz", flipped, {"a.gz", "incorrect data check"}));
}

TEST_F(Formats, ParquetRowsAreDocuments) {
  const std::string bytes = read_file(fixture("parquet/documents.parquet"));
  const std::string keys = "text_field: body, subset_field: meta.source";
  EXPECT_EQ(text("a.parquet", bytes, keys), "The tide comes in.\nOrder is a signal.\nIt goes out.");
  EXPECT_EQ(note("empty_documents"), 2);
  EXPECT_EQ(text("a.parquet", bytes, keys + ", exclude_subsets: tides"), "Order is a signal.");
  EXPECT_TRUE(refused("a.parquet", bytes, {"a.parquet", "text_field", "'body', 'meta.source'"}));
  EXPECT_TRUE(refused("a.parquet", bytes.substr(0, bytes.size() - 1), {"a.parquet", "corrupted"}));
}

TEST_F(Formats, WikiTextsRowsAreLines) {
  const std::string bytes = read_file(fixture("parquet/wikitext.parquet"));
  EXPECT_EQ(text("a.parquet", bytes), " \n = Tides = \n \n The tide comes in twice a day . \n \n");
  EXPECT_EQ(text("a.parquet", bytes, "records: documents"),
            " = Tides = \n The tide comes in twice a day . \n");
}

TEST_F(Formats, ReadyMadeTokens) {
  const std::vector<std::uint32_t> wide = {32'768, 65'535, 65'536, 267'734, 1, 2};
  const std::vector<std::uint32_t> train(wide.begin(), wide.end() - 2);
  const std::string keys = "vocabulary_size: 267735";
  // The first id spells gzip's signature.
  const auto bare = read("a.bin", packed<std::uint16_t>({0x8B1F, 65'535, 0, 1, 2}), keys);
  EXPECT_EQ(tokens_of(*bare, Split::train), (std::vector<std::uint32_t>{0x8B1F, 65'535, 0}));
  EXPECT_EQ(bare->tokenizer(), nullptr);
  EXPECT_EQ(tokens_of(*read("a.bin", packed(wide), keys + ", format: uint32"), Split::train),
            train);

  std::vector<std::int32_t> header = {20240801, 7, 6};
  header.resize(256);
  EXPECT_EQ(tokens_of(*read("a.bin", packed(header) + packed(wide), keys), Split::train), train);
  EXPECT_TRUE(refused("a.bin", packed(header) + packed(train), {"holds 4 tokens", "says 6"}, keys));

  folder.write("m.idx", "MMIDIDX\0\0"s + packed<std::int64_t>({1}) + "\x04" +
                            packed<std::int64_t>({2, 3}) + packed<std::int32_t>({4, 2}));
  EXPECT_EQ(tokens_of(*read("m.bin", packed(wide), keys), Split::train), train);
  for (const char* name : {"m", "m.idx", "'m.*'"}) {
    const auto data = prepare(fmt::format("{{files: {}, valid_tokens: 2, {}}}", name, keys));
    EXPECT_EQ(tokens_of(*data, Split::train), train);
  }
  EXPECT_TRUE(refused("m.bin", packed(train), {"m.bin", "says 6"}, keys));
}

TEST_F(Formats, DatatrovesShardsHaveTheirWidthBeside) {
  const std::string keys = "vocabulary_size: 70000";
  folder.write("shards/0.ds", packed<std::uint16_t>({0x8B1F, 2, 3}));
  folder.write("shards/0.ds.metadata", "gpt2|2\n3\n3.00 T");
  folder.write("shards/1.ds", packed<std::uint32_t>({69'999, 5, 6}));
  folder.write("shards/1.ds.metadata", "a|b|4\r\n3\r\n");
  folder.write("shards/1.ds.index", packed<std::uint64_t>({3}));
  folder.write("shards/1.ds.loss", "\1\1\1");
  EXPECT_EQ(tokens_of(*prepare("{files: shards, valid_tokens: 2, " + keys + "}"), Split::train),
            (std::vector<std::uint32_t>{0x8B1F, 2, 3, 69'999}));
  EXPECT_TRUE(refused("shards/1.ds", packed<std::uint32_t>({1, 2}), {"says 3"}, keys));
}

TEST_F(Formats, PaddingIsRefusedAndOtherRunsAreNot) {
  // `gap` gives the padding of a row from the size of its document, which is from 20 to 30.
  const auto rows = [](const std::function<int(int)>& gap, bool on_the_left = false) {
    std::vector<std::uint16_t> ids;
    for (int row = 0; row < 40; ++row) {
      const int size = 20 + (row * row % 11);
      ids.insert(ids.end(), on_the_left ? gap(size) : 0, 99);
      for (int place = 0; place < size; ++place) {
        ids.push_back((row + place) % 90);
      }
      ids.insert(ids.end(), on_the_left ? 0 : gap(size), 99);
    }
    return packed(ids);
  };
  const std::string keys = "vocabulary_size: 100";
  const auto to_32 = [](int size) { return 32 - size; };
  for (const std::string& ids :
       {rows(to_32), rows(to_32, true), rows([](int size) { return size; })}) {
    EXPECT_TRUE(refused("a.bin", ids, {"a.bin", "the id 99", "padding: none"}, keys));
    EXPECT_EQ(read("a.bin", ids, keys + ", padding: none")->token_count(Split::train),
              (std::ssize(ids) / 2) - 2);
  }
  read("a.bin", rows([](int size) { return 4 * (size % 3); }), keys);  // as in indented code
}

TEST_F(Formats, BadTokensAreRefused) {
  const std::string ids = packed<std::uint16_t>({1, 2, 65, 3});
  const std::string keys = "vocabulary_size: 65";
  EXPECT_TRUE(refused("a.bin", ids, {"a.bin", "token 3 has the id 65"}, keys));
  EXPECT_TRUE(refused("a.bin", ids.substr(0, 3), {"truncated within token 2"}, keys));
  EXPECT_TRUE(refused("a.bin", ids, {"vocabulary_size"}));
  EXPECT_TRUE(refused("a.txt", "some text", {"a.txt", "needs a tokenizer"}, keys));
  EXPECT_TRUE(
      refused("a.bin", packed(std::vector<std::uint32_t>(50, 9)), {"format: uint32"}, keys));
}

TEST_F(Formats, IdsAreNotReadNarrowerThanTheyAre) {
  const std::string ids = packed(std::vector<std::int64_t>(50, 9));
  for (const std::string format : {"auto", "uint8", "uint16", "uint32"}) {
    EXPECT_TRUE(refused("a.bin", ids, {"64 bits wide", "format: int64"},
                        "vocabulary_size: 65, format: " + format));
  }
  EXPECT_TRUE(refused("b.bin", packed(std::vector<std::uint32_t>(50, 70'000)), {"format: uint32"},
                      "vocabulary_size: 80000, format: uint16"));
  EXPECT_EQ(read("a.bin", ids, "vocabulary_size: 65, format: int64")->token_count(Split::train),
            48);
  EXPECT_TRUE(refused("a.bin", packed<std::int64_t>({1, -100, 2}), {"token 2 has the id -100"},
                      "vocabulary_size: 65, format: int64"));
}

TEST_F(Formats, ArraysThatAreNoIdsAreRefused) {
  const auto array = [](const char* type, const char* by_columns, const char* shape) {
    const std::string header = fmt::format("{{'descr': {}, 'fortran_order': {}, 'shape': {}, }}\n",
                                           type, by_columns, shape);
    return "\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header +
           packed<std::uint16_t>({1, 2, 3, 4, 5, 6});
  };
  const std::string keys = "vocabulary_size: 65";
  const std::string good = array("'<u2'", "False", "(6,)");
  EXPECT_EQ(tokens_of(*read("a.npy", good, keys + ", format: uint16"), Split::train),
            (std::vector<std::uint32_t>{1, 2, 3, 4}));
  EXPECT_TRUE(refused("a.npy", array("'<f2'", "False", "(6,)"), {"'<f2'", "integers"}, keys));
  EXPECT_TRUE(refused("a.npy", array("'|O'", "False", "(6,)"), {"'|O'"}, keys));
  EXPECT_TRUE(refused("a.npy", array("'<u2'", "True", "(2, 3)"), {"by columns"}, keys));
  EXPECT_TRUE(refused("a.npy", array("'<u2'", "False", "(7,)"), {"holds 6", "says 7"}, keys));
  EXPECT_TRUE(refused("a.npy", good.substr(0, 20), {"truncated"}, keys));
  EXPECT_TRUE(
      refused("a.npz", zip({{"ids.npy", good}, {"mask.npy", good}}), {"a.npz/ids.npy"}, keys));
}

RC_GTEST_PROP(Utf8, RepairIsTheSameInPiecesAndFinal, ()) {
  const auto bytes = *rc::gen::container<std::string>(
      rc::gen::elementOf("a\x80\x90\xA0\xBF\xC0\xC2\xE0\xE2\xED\xF0\xF4\xFF"s));
  const std::size_t cut =
      whole_characters(bytes.substr(0, *rc::gen::inRange<std::size_t>(0, bytes.size() + 1)));
  std::string whole = bytes;
  std::string left = bytes.substr(0, cut);
  std::string right = bytes.substr(cut);
  const std::int64_t replaced = repair_utf8(left) + repair_utf8(right);
  RC_ASSERT(repair_utf8(whole) == replaced);
  RC_ASSERT(whole == left + right);
  RC_ASSERT(repair_utf8(whole) == 0);
}

class TextSink final : public DocumentSink {
 public:
  void add_text(std::string_view text, std::string_view /*subset*/) override { all += text; }
  void end_document() override {}
  bool full() const override { return false; }

  std::string all;
};

RC_GTEST_FIXTURE_PROP(Formats, ADamagedRecordGivesValidTextOrAnInputError, ()) {
  std::string line = R"({"n": NaN, "text": "é \ud83d\ude00 \ud800 \" end", "meta": {"a": [1e3]}})";
  for (int edits = *rc::gen::inRange(1, 4); edits > 0; --edits) {
    line.replace(*rc::gen::inRange<std::size_t>(0, line.size()), *rc::gen::inRange(0, 9),
                 *rc::gen::element<std::string>("", "\\", "\"", "\\u", "\\ud8", "\xF0", "\n", ":"));
  }
  TextSink sink;
  RowReader rows;
  try {
    read_documents(Stream::open(folder.write("a.jsonl", line)), {}, {}, {}, rows, sink);
  } catch (const InputError& error) {
    RC_ASSERT(std::string(error.what()).find("a.jsonl:") != std::string::npos);
  }
  RC_ASSERT(repair_utf8(sink.all) == 0);
}

}  // namespace
}  // namespace posweep::testing
