#include <fmt/format.h>

#include <algorithm>

#include "launch/slurm/cluster.h"
#include "support/files.h"
#include "support/text.h"
#include "tests/launch/sweeps.h"

namespace posweep::testing {
namespace {

namespace fs = std::filesystem;

fs::path root() { return POSWEEP_ROOT_FOLDER; }

/// Each key has a row "| `PREFIXkey` | `default` | ...", and with a prefix, each such row a key.
void expect_rows(const std::string& page, const std::string& prefix,
                 const std::vector<OptionInfo>& keys) {
  std::map<std::string, std::string> defaults;
  for (const std::string& line : split(read_file(root() / "docs" / page), '\n')) {
    if (const auto cells = split(line, '|'); cells.size() > 3 && line.starts_with("| `" + prefix)) {
      defaults[std::string(trim(cells[1]))] = cells[2];
    }
  }
  for (const OptionInfo& key : keys) {
    const std::string name = fmt::format("`{}{}`", prefix, key.key);
    const std::string default_value =
        key.default_value.empty() ? "" : fmt::format("`{}`", key.default_value);
    EXPECT_TRUE(defaults.contains(name) && defaults[name].find(default_value) != std::string::npos)
        << fmt::format("{} needs the row\n| {} | {} | {} |", page, name, default_value, key.help);
    defaults.erase(name);
  }
  EXPECT_TRUE(prefix.empty() || defaults.empty()) << "no such key: " << defaults.begin()->first;
}

TEST(Docs, GiveEveryKeyWithItsDefault) {
  for (const auto& [section, keys] : run_option_help()) {
    expect_rows("sweep-file.md", section + ".", keys);
  }
  expect_rows("sweep-file.md", "report.", report_option_keys());
  expect_rows("sweep-file.md", "", top_level_keys());
  expect_rows("clusters.md", "", cluster_keys());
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
    EXPECT_GE(read_sweep(load_sweep_source(file, {})).cells.size(), 2) << file;
  }
  EXPECT_EQ(read_cluster(load_yaml(root() / "examples/cluster.yaml")).gpus_per_node, 4);
}

}  // namespace
}  // namespace posweep::testing
