#include "launch/cli/commands/sweep_arguments.h"
#include "launch/embedded.h"
#include "support/files.h"
#include "support/hash.h"
#include "support/yaml.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

SweepSource unpack_demo(const Invocation& given) {
  if (demo_corpus().empty()) {
    throw std::runtime_error(
        "this posweep has no demo corpus, as the CMake that built it came without its manual; "
        "build it with ./run.sh");
  }
  const fs::path folder =
      fs::absolute(cache_folder() / "demo" / sha256(demo_corpus()).substr(0, 12));
  const fs::path corpus = folder / "cmake-manual.txt";
  if (!fs::exists(corpus)) {
    fs::create_directories(folder);
    write_file(corpus, demo_corpus());
  }
  return {.file = parse_yaml(std::string(demo_sweep()), "demo.yaml"),
          .base = folder,
          .assignments = given.all("--set"),
          .text = std::string(demo_sweep())};
}

}  // namespace

Command demo_command() {
  return {.name = "demo",
          .summary = "Run a small built-in sweep on CMake's manual (Kitware and contributors)",
          .arguments = sweep_arguments(/*with_file=*/false, training_arguments()),
          .run = [](const Invocation& given) {
            return run_sweep(given, [&] { return unpack_demo(given); });
          }};
}

}  // namespace posweep
