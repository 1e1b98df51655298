// An id leaves out each setting that has its baseline value. If one of those values changed, runs
// of the old value would be reused in silence. A better default belongs in
// launch/sweep/defaults.cpp.

#include <gtest/gtest.h>

#include "encodings/read.h"
#include "support/yaml.h"
#include "trainer/run/run_spec.h"

namespace posweep::testing {
namespace {

TEST(Baseline, NeverChanges) {
  const Config pinned = load_yaml(POSWEEP_ROOT_FOLDER "/tests/fixtures/baseline.yaml");
  // Keys that are added later may join them.
  const auto expect_same = [](const Config& then, const Config& now, const std::string& name) {
    ASSERT_FALSE(then.entries().empty()) << name;
    for (const auto& [key, value] : then.entries()) {
      EXPECT_EQ(parse_yaml(now.at(key).canonical(), "").canonical(), value.canonical())
          << name << "." << key;
    }
  };
  const RunSpec spec = read_run_spec(parse_yaml("encoding: none", ""));
  for (const char* section : {"model", "train"}) {
    expect_same(pinned.at(section), spec.resolved.at(section), section);
  }
  for (const Config& encoding : pinned.at("encodings").items()) {
    const Config& type = encoding.at("type");
    expect_same(encoding, check_encoding(type, spec.shape()).resolved, type.scalar());
  }
}

}  // namespace
}  // namespace posweep::testing
