#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "support/files.h"

namespace posweep::testing {

class TemporaryFolder : public posweep::TemporaryFolder {
 public:
  /// Writes a file below the folder, making its parents, and returns its path.
  std::filesystem::path write(const std::string& name, std::string_view content) const;
};

/// A path below tests/fixtures/.
std::filesystem::path fixture(const std::string& name);

/// $POSWEEP_TEST_DATA. Without it, a test on real data calls GTEST_SKIP.
std::optional<std::filesystem::path> real_data_folder();

/// Holds where `action` throws an InputError whose message contains each of `parts`.
::testing::AssertionResult refuses(const std::function<void()>& action,
                                   std::initializer_list<std::string_view> parts);

}  // namespace posweep::testing
