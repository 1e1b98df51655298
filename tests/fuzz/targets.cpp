#include "tests/fuzz/targets.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "analysis/tables/results.h"
#include "datasets/formats/json.h"
#include "datasets/formats/read.h"
#include "datasets/tokenizers/bpe.h"
#include "datasets/utf8.h"
#include "support/files.h"

namespace posweep::fuzz {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

constexpr std::int64_t kIds = 70'000;

void require(bool holds, const char* rule) {
  if (!holds) {
    throw std::logic_error(rule);
  }
}

template <typename Integer>
std::string packed(std::initializer_list<Integer> values) {
  return {reinterpret_cast<const char*>(values.begin()), values.size() * sizeof(Integer)};
}

class CheckingSink final : public DocumentSink {
 public:
  void add_text(std::string_view text, std::string_view /*subset*/) override {
    std::string copy(text);
    require(repair_utf8(copy) == 0, "text must be valid UTF-8");
  }
  void add_ids(std::span<const std::uint32_t> ids) override {
    require(std::ranges::all_of(ids, [](std::uint32_t id) { return id < kIds; }),
            "ids must lie in the vocabulary");
  }
  void end_document() override {}
  bool full() const override { return false; }
};

void read_corpus(const fs::path& file, const std::string& /*bytes*/) {
  CheckingSink sink;
  static RowReader rows;  // A Python process for each input would be too slow.
  read_documents(Stream::open(file), file, {}, {.id_limit = kIds}, rows, sink);
}

std::vector<std::string> json_words() {
  return {"[",    "]",     "{",   "}",         ":",   "[]",  "{}",      "\"\"",    "null",
          "true", "false", "NaN", "-Infinity", "0.5", "\\u", "\\ud83d", "\\ude00", "\\\""};
}

Target results_tables() {
  return {
      "results",
      "results.csv",
      {"encoding,size,seed,seq_len,lr,params,status,loss\nrope,10m,1,512,1e-3,10000000,done,3.25\n"
       "rope,10m,2,512,1e-3,10000000,diverged,nan\nalibi,10m,1,512,1e-3,10000000,done,3.5\n"
       "rope,1.3B,1,1024,3e-4,1300000000,done,2.5\nalibi,1.3B,1,1024,3e-4,1300000000,failed,\n",
       "My runs;;;\r\nEncoding;Size;Budget;Perplexity\r\n\"T5; \"\"big\"\"\";125M;2000 "
       "steps;20,5\r\n"
       "none;1,3B;2000 steps;12,25\r\n"},
      {";", "\t", "inf", "nan", "NA", "1,024", "%", "k", "tokens", "dataset", "tuning", "selected",
       "run_id", "protocol", "true", "false", "\xFF\xFE", "sep=;\n"},
      [](const fs::path& file, const std::string& /*bytes*/) {
        analysis::read_results(TableFile(file, {}), analysis::Origin::table);
      }};
}

Target token_files() {
  const std::string ids = packed<std::uint16_t>({5, 300, 65'535, 0, 17, 9});
  std::string llmc = packed<std::int32_t>({20240520, 1, 6});
  llmc.resize(1024);
  const std::string header = "{'descr': '<u2', 'fortran_order': False, 'shape': (2, 3), }\n";
  return {"tokens",
          "train.bin",
          {ids, llmc + ids,
           "\x93NUMPY\1\0"s + packed({static_cast<std::uint16_t>(header.size())}) + header + ids},
          {"True", "'>i8'", "|u1", "<f4", "()", "'", "\2", packed<std::int32_t>({20240801, 7})},
          read_corpus};
}

Target megatron_indexes() {
  return {"megatron",
          "shard.idx",
          {"MMIDIDX\0\0"s + packed<std::int64_t>({1}) + "\x08" + packed<std::int64_t>({2, 3}) +
           packed<std::int32_t>({3, 1})},
          {"\1", "\2", "\3", "\4", "\5", "\6"},
          [](const fs::path& index, const std::string& bytes) {
            const fs::path file = fs::path(index).replace_extension(".bin");
            if (!fs::exists(file)) {
              write_file(file, packed<std::uint16_t>({1, 0, 2, 0}));
            }
            read_corpus(file, bytes);
          }};
}

Target tokenizer_files() {
  const auto sample = [](const char* cutter, const char* use_regex) {
    return fmt::format(
        R"({{"normalizer":{{"type":"NFC"}},"pre_tokenizer":{{"type":"Sequence","pretokenizers":[{},)"
        R"({{"type":"ByteLevel","add_prefix_space":false,"use_regex":{}}}]}},)"
        R"("post_processor":{{"type":"TemplateProcessing"}},"added_tokens":[)"
        R"({{"id":10,"content":"<|endoftext|>"}},{{"id":11,"content":"  ","normalized":true}}],)"
        R"("model":{{"type":"BPE","ignore_merges":true,"merges":["a a",["Ġ","aa"],"1 1"],"vocab":)"
        R"({{"a":0,"Ġ":1,"1":2,"Ċ":3,"'":4,"s":5,"aa":6,"Ġaa":7,"11":8,"sa":9}}}}}})",
        cutter, use_regex);
  };
  std::vector<std::string> words = json_words();
  words.insert(words.end(), {"Ġ", "a", "\\u0301", "Sequence", "ByteLevel"});
  return {"tokenizer",
          "tokenizer.json",
          {sample(R"({"type":"Digits","individual_digits":true})", "true"),
           sample(R"({"type":"Split","behavior":"Isolated","pattern":{"Regex":)"
                  R"("(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}{1,3}|)"
                  R"( ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"}})",
                  "false")},
          words,
          [](const fs::path& file, const std::string& bytes) {
            const auto tokenizer = bpe_tokenizer(parse_tokenizer_json(bytes, file));
            const std::string text = "aaa aa's 11111'\n\n  sa<|endoftext|>a 1";
            const std::vector<std::uint32_t> ids = tokenizer->encode(text);
            require(std::ranges::max(ids) < tokenizer->vocabulary_size(),
                    "ids must lie in the vocabulary");
            const std::size_t cut = tokenizer->last_safe_cut(text);
            std::vector<std::uint32_t> in_parts = tokenizer->encode(text.substr(0, cut));
            tokenizer->encode_into(text.substr(cut), in_parts);
            require(in_parts == ids, "a safe cut must change no id");
          }};
}

Target python_json() {
  return {
      "json",
      "corpus.jsonl",
      {R"({"n": NaN, "id": 123456789012345678901234, "text": "é \ud83d\ude00 \ud800 \\ \" end", )"
       R"("meta": {"pile_set_name": [1e3, -Infinity]}})"},
      json_words(),
      [](const fs::path& file, const std::string& bytes) {
        std::string repaired = bytes;
        repair_python_json(repaired);
        std::string again = repaired;
        require(repair_python_json(again) == 0 && again == repaired, "a repair must be final");
        read_corpus(file, bytes);
        parse_json(bytes, file);
      }};
}

Target csv_corpora() {
  return {"csv",
          "corpus.csv",
          {"id,text,meta.pile_set_name\r\n1,\"a \"\"b\"\",\r\nc\",x\r\n2,é,\r\n",
           "Title\n\ntext\tn\n\"a\" b\t1\n"},
          {"\t", ";", "|", "\"\"", "text"},
          read_corpus};
}

}  // namespace

std::vector<Target> all_targets() {
  return {results_tables(),  token_files(), megatron_indexes(),
          tokenizer_files(), python_json(), csv_corpora()};
}

}  // namespace posweep::fuzz
