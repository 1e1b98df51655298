#include "datasets/formats/json.h"

#include "tests/testing.h"

namespace posweep::testing {
namespace {

TEST(Json, KeepsKindsAndWhatOnlyPythonWrites) {
  const Config read = parse_json(
      "\xEF\xBB\xBF{\"a\": [1, -2.5, true, null, \"\\ud83d\\ude00 \\ud800\"],\r\n"
      "\"b\":[NaN,-Infinity,\n123456789012345678901234567890], \"NaN\": {}}",
      "c.json");
  EXPECT_EQ(read.canonical(), R"({"NaN":{},"a":[1,-2.5,true,null,"😀 �"],)"
                              R"("b":[null,null,"123456789012345678901234567890"]})");
  EXPECT_EQ(read.at("a").items().at(0).where().file, "c.json");
}

TEST(Json, WhatIsAmbiguousOrEndlessIsRefused) {
  std::string many = "[0";
  for (int count = 0; count < 1'000'000; ++count) {
    many += ",0";
  }
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"a: 1", "not valid JSON"},
      {R"({"a": 1, "a": 2})", "'a' is given twice"},
      {std::string(40, '[') + std::string(40, ']'), "32 levels"},
      {std::string(2'000'000, '['), "not valid JSON"},
      {many + "]", "1000000 values"}};
  for (const auto& [text, message] : cases) {
    EXPECT_TRUE(refuses([&] { parse_json(text, "c.json"); }, {"c.json", message}));
  }
}

}  // namespace
}  // namespace posweep::testing
