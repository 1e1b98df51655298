#pragma once

#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

#include "datasets/source.h"
#include "datasets/tokenizer.h"
#include "support/yaml.h"
#include "tests/testing.h"

namespace posweep::testing {

/// A folder for source files, and a cache of the test's own.
class DataTest : public ::testing::Test {
 protected:
  DataTest() {
    ::setenv("POSWEEP_CACHE", cache.path().c_str(), 1);
    ::setenv("POSWEEP_MIRROR", "none://mirror", 1);  // so that nothing can reach the network
  }

  std::shared_ptr<const DatasetSource> source(const std::string& yaml) const {
    return read_dataset_source(parse_yaml(yaml, "sweep.yaml"), folder.path());
  }
  std::shared_ptr<const Dataset> prepare(const std::string& yaml, int threads = 1) const {
    return source(yaml)->prepare(2, threads);
  }

  TemporaryFolder folder;
  TemporaryFolder cache;
};

inline std::vector<std::uint32_t> tokens_of(const Dataset& data, Split split) {
  const Batch all = data.evaluation_batch(split, {.length = data.token_count(split) - 1}, 0, 1);
  std::vector<std::uint32_t> ids(all.inputs.begin(), all.inputs.end());
  ids.push_back(static_cast<std::uint32_t>(all.targets.back()));
  return ids;
}

inline std::string text_of(const Dataset& data, Split split) {
  return data.tokenizer()->decode(tokens_of(data, split));
}

}  // namespace posweep::testing
