#include "tests/trainer/encoding_cases.h"

#include "encodings/table.h"

namespace posweep::testing {

std::vector<std::string> encoding_cases() {
  std::vector<std::string> cases;
  const EncodingTable table = built_in_encodings();
  for (const EncodingType& type : table.types()) {
    cases.push_back(type.name);
  }
  cases.insert(cases.end(), {
                                "{type: rope, layout: interleaved}",
                                "{type: t5, shared: false, buckets: 8, max_distance: 10}",
                                "{type: shaw, max_distance: 3, values: false}",
                            });
  return cases;
}

}  // namespace posweep::testing
