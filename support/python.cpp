#include "support/python.h"

#include <filesystem>

#include "support/process.h"

namespace posweep {
namespace {

/// Loads the package by its path, since the folder above it may hold another Python's libraries.
constexpr const char* kStart = R"(
import sys
sys.path[:] = filter(None, sys.path)
import importlib.util, runpy
spec = importlib.util.spec_from_file_location("posweep", sys.argv.pop(1) + "/__init__.py")
sys.modules["posweep"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["posweep"])
runpy.run_module("posweep." + sys.argv.pop(1), run_name="__main__", alter_sys=True)
)";

}  // namespace

std::vector<std::string> python_module(const std::string& module,
                                       std::vector<std::string> arguments) {
  const std::string chosen = variable("POSWEEP_PYTHON");
  const std::filesystem::path bin = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  arguments.insert(arguments.begin(), {chosen.empty() ? POSWEEP_BUILT_PYTHON : chosen, "-c", kStart,
                                       (bin / POSWEEP_PACKAGE).lexically_normal(), module});
  return arguments;
}

}  // namespace posweep
