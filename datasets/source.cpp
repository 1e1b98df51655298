#include "datasets/source.h"

#include <fmt/format.h>

#include "datasets/catalog.h"
#include "datasets/entries/corpus_entry.h"
#include "support/text.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

const BuiltInDataset& built_in_called(const Config& name) {
  const std::string text = name.as_text("a dataset");
  if (const BuiltInDataset* found = find_built_in_dataset(text)) {
    return *found;
  }
  std::vector<std::string> names;
  for (const BuiltInDataset& dataset : built_in_datasets()) {
    names.push_back(dataset.name);
  }
  throw InputError(
      name.where(),
      fmt::format("unknown dataset {}; {} (your own text is {{name: mine, files: {}}})",
                  quote(text), suggest(text, names),
                  text.find_first_of("./") == std::string::npos ? "PATH" : text));
}

/// The first path's last part that is no pattern, up to its first dot: data/books/*.txt is "books".
std::string default_name(const Config& files) {
  const std::vector<Config> items = files.as_list();
  std::string name = "text";
  for (const std::string& part : split(items.empty() ? "" : items.front().scalar(), '/')) {
    if (!part.empty() && part[0] != '.' && part.find_first_of("*?[") == std::string::npos) {
      name = part.substr(0, part.find('.'));
    }
  }
  return name;
}

}  // namespace

std::shared_ptr<const DatasetSource> read_dataset_source(const Config& entry,
                                                         const fs::path& base) {
  Config map = entry;
  if (!entry.is_map()) {
    map = Config::map({{"type", entry}}).located(entry.where());
  }
  const Config* name = map.find("name");
  const Config* type = map.find("type");
  if (type == nullptr && map.find("files") == nullptr && name != nullptr &&
      (map.entries().size() == 1 || find_built_in_dataset(name->scalar()) != nullptr)) {
    type = name;
  }
  if (type == nullptr) {
    if (name == nullptr) {
      const Config* files = map.find("files");
      map.set("name", Config::text(files == nullptr ? "text" : default_name(*files)));
    }
    return read_own_files(map, base);
  }
  const BuiltInDataset& dataset = built_in_called(*type);
  if (name == nullptr) {
    map.set("name", Config::text(dataset.name));
  }
  map.set("type", Config::text(dataset.name));
  return dataset.read(map, base);
}

}  // namespace posweep
