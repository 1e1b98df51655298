#include <rapidcheck.h>

#include "support/numbers.h"
#include "support/options.h"
#include "support/yaml.h"
#include "tests/testing.h"

namespace posweep {
namespace {

using testing::refuses;

Config yaml(const std::string& text) { return parse_yaml(text, "f.yaml"); }

TEST(Numbers, AreReadAsPeopleWriteThem) {
  EXPECT_EQ(parse_integer("1e9"), 1'000'000'000);
  EXPECT_EQ(parse_integer("10_000"), 10'000);
  EXPECT_EQ(parse_integer("2.3B"), 2'300'000'000);
  EXPECT_EQ(parse_integer("64k"), 64'000);
  EXPECT_EQ(parse_integer("010"), 10);
  EXPECT_EQ(parse_integer("0.0"), 0);
  for (const char* text : {"1e-3", "1.0e-3", "0.001", ".001", "+1E-3"}) {
    EXPECT_EQ(parse_number(text), 0.001) << text;
  }
}

TEST(Numbers, RefuseWhatIsNoNumber) {
  for (const char* text : {"", "1e-3x", ".nan", "inf", "1,000", "_1", "1_", "0x10", "1e999", "k"}) {
    EXPECT_EQ(parse_number(text), std::nullopt) << text;
  }
  for (const char* text : {"1.5", "1e-3", "1e19", "9223372036854775808"}) {
    EXPECT_EQ(parse_integer(text), std::nullopt) << text;
  }
}

TEST(Numbers, SurviveTheirOwnText) {
  EXPECT_TRUE(rc::check([](std::int64_t whole, double real) {
    RC_ASSERT(parse_integer(std::to_string(whole)) == whole);
    RC_ASSERT(parse_number(exact_text(real)) == real);
  }));
}

TEST(Yaml, MergesKeysWithOwnKeysFirstThenEarlierMaps) {
  const Config file = yaml("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {<<: [*a, *b], x: 3}");
  EXPECT_EQ(file.at("c").canonical(), R"({"x":"3","y":"1","z":"2"})");
}

TEST(Yaml, ReadsEveryLineEndingAndAByteOrderMark) {
  for (const char* text : {"\xEF\xBB\xBF# c\na: 1\nb: no", "# c\r\na: 1\r\nb: no\r\n",
                           "# c\ra: 1\rb: no\r", "---\na: 1\nb: no\n---\n"}) {
    EXPECT_EQ(yaml(text).canonical(), R"({"a":"1","b":"no"})");
    EXPECT_EQ(yaml(text).at("b").where().line, 3);
  }
}

TEST(Yaml, RefusesWhatWouldBeSilentlyDropped) {
  EXPECT_TRUE(refuses([] { yaml("lr: 1\nx: 2\nlr: 3"); }, {"f.yaml:3", "'lr'", "line 1"}));
  EXPECT_TRUE(refuses([] { yaml("a: 1\n---\nb: 2"); }, {"f.yaml:3", "second"}));
  EXPECT_TRUE(refuses([] { yaml("a: !include b.yaml"); }, {"f.yaml:1", "'!include'"}));
  EXPECT_TRUE(refuses([] { yaml("a: 1\nb: caf\xE9"); }, {"f.yaml:2", "UTF-8"}));
}

TEST(Yaml, RefusesFilesPastItsLimits) {
  std::string bomb = "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n";
  for (int level = 1; level < 10; ++level) {
    bomb += "a" + std::to_string(level) + ": &a" + std::to_string(level) + " [";
    for (int copy = 0; copy < 10; ++copy) {
      bomb += "*a" + std::to_string(level - 1) + ",";
    }
    bomb += "]\n";
  }
  EXPECT_TRUE(refuses([&] { yaml(bomb); }, {"100000 values"}));
  EXPECT_TRUE(refuses([] { yaml("a: &a [*a]"); }, {"32 deep"}));
  EXPECT_TRUE(refuses([] { yaml(std::string(5000, '[')); }, {"32 deep"}));
  EXPECT_TRUE(refuses([] { yaml(std::string(kMaxYamlBytes + 1, ' ')); }, {"1 MiB"}));
}

TEST(Yaml, ReadsBackAnyTextThatConfigWrites) {
  EXPECT_TRUE(rc::check([] {
    const auto text = *rc::gen::container<std::string>(rc::gen::inRange<char>(1, 127));
    const Config config = Config::map({{"k" + text, Config::list({Config::text(text)})}});
    RC_ASSERT(yaml(config.json()).canonical() == config.canonical());
  }));
}

TEST(Options, LeaveDefaultsOutOfTheIdentity) {
  Options options(yaml("{lr: 1.0e-3, steps: 2k, norm: RMS}"), "train");
  EXPECT_EQ(options.number("lr", 0.001, Range::above(0), ""), 0.001);
  EXPECT_EQ(options.integer("steps", 10, Range::above(0), ""), 2000);
  EXPECT_EQ(options.choice("norm", {"layer", "rms"}, ""), "rms");
  EXPECT_TRUE(options.flag("bias", true, ""));
  options.finish();
  EXPECT_EQ(options.identity().canonical(), R"({"norm":"rms","steps":2000})");
  EXPECT_EQ(options.resolved().canonical(),
            R"({"bias":true,"lr":0.001,"norm":"rms","steps":2000})");
}

TEST(Options, NameTheLineTheRuleAndTheFix) {
  const auto read = [](const std::string& text) {
    return [text] {
      Options options(yaml(text), "train");
      options.integer("steps", 1, Range::at_least(1), "");
      options.finish();
    };
  };
  EXPECT_TRUE(refuses(read("\nsetps: 1"), {"f.yaml:2", "in train", "did you mean 'steps'?"}));
  EXPECT_TRUE(refuses(read("steps: 1.5"), {"f.yaml:1", "train.steps", "whole number", "'1.5'"}));
  EXPECT_TRUE(refuses(read("steps: 0"), {"at least 1"}));
  EXPECT_TRUE(refuses(read("steps:"), {"empty"}));
  EXPECT_TRUE(refuses(read("{steps:5}"), {"space after the colon"}));
}

}  // namespace
}  // namespace posweep
