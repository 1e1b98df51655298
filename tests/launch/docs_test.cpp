#include <fmt/format.h>

#include "launch/slurm/cluster.h"
#include "launch/sweep/defaults.h"
#include "support/files.h"
#include "tests/launch/sweeps.h"

namespace posweep::testing {
namespace {

namespace fs = std::filesystem;

fs::path root() { return POSWEEP_ROOT_FOLDER; }

TEST(Docs, GiveEveryTopLevelKeyWithItsDefault) {
  const std::string page = read_file(root() / "docs/sweep-file.md");
  for (const OptionInfo& key : top_level_keys()) {
    const std::string row = fmt::format("| `{}` |{}", key.key,
                                        key.default_value.empty() ? "" : " `" + key.default_value);
    EXPECT_NE(page.find(row), std::string::npos) << row;
  }
}

TEST(Docs, GiveEveryPresetsShape) {
  const std::string page = read_file(root() / "docs/sweep-file.md");
  for (const std::string& name : preset_names()) {
    const Config model = find_preset(name)->at("model");
    const std::string row =
        fmt::format("| `{}` | {} | {} | {} |", name, model.at("layers").scalar(),
                    model.at("width").scalar(), model.at("heads").scalar());
    EXPECT_NE(page.find(row), std::string::npos) << row;
  }
}

TEST(Docs, ShippedFilesAreValid) {
  for (const fs::directory_entry& file : fs::directory_iterator(root() / "launch/sweeps")) {
    // Reading that one would download its model, so test_shipped_sweeps.py gives it another.
    if (file.path().stem() != "extend-pretrained") {
      SweepSource source = load_sweep_source(file, {});
      source.defaults = current_defaults(false);
      EXPECT_GE(read_sweep(source).cells.size(), 2) << file;
    }
  }
  EXPECT_EQ(read_cluster(load_yaml(root() / "examples/cluster.yaml")).gpus_per_node, 4);
}

}  // namespace
}  // namespace posweep::testing
