#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

namespace posweep::testing {

/// A fresh folder that is removed with this object.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }
  /// Writes a file below the folder, making its parents, and returns its path.
  std::filesystem::path write(const std::string& name, std::string_view content) const;

 private:
  std::filesystem::path path_;
};

/// A path below tests/fixtures/.
std::filesystem::path fixture(const std::string& name);

/// $POSWEEP_TEST_DATA. Without it, a test on real data calls GTEST_SKIP.
std::optional<std::filesystem::path> real_data_folder();

/// Holds where `action` throws an InputError whose message contains each of `parts`.
::testing::AssertionResult refuses(const std::function<void()>& action,
                                   std::initializer_list<std::string_view> parts);

}  // namespace posweep::testing
