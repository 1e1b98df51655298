#include "tests/testing.h"

#include <cstdlib>

#include "support/errors.h"
#include "support/files.h"

namespace posweep::testing {
namespace fs = std::filesystem;

fs::path TemporaryFolder::write(const std::string& name, std::string_view content) const {
  fs::path file = path() / name;
  fs::create_directories(file.parent_path());
  fs::remove(file);
  append_to_file(file, content);
  return file;
}

fs::path fixture(const std::string& name) {
  return fs::path(POSWEEP_TESTS_FOLDER) / "fixtures" / name;
}

std::optional<fs::path> real_data_folder() {
  const char* folder = std::getenv("POSWEEP_TEST_DATA");
  if (folder == nullptr || *folder == '\0') {
    return std::nullopt;
  }
  return folder;
}

::testing::AssertionResult refuses(const std::function<void()>& action,
                                   std::initializer_list<std::string_view> parts) {
  try {
    action();
  } catch (const InputError& error) {
    for (const std::string_view part : parts) {
      if (std::string_view(error.what()).find(part) == std::string_view::npos) {
        return ::testing::AssertionFailure() << '"' << error.what() << "\" lacks \"" << part << '"';
      }
    }
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << "the input was accepted";
}

}  // namespace posweep::testing
