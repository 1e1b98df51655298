#include "datasets/prepare/hub_dataset.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <span>

#include "datasets/prepare/once.h"
#include "support/files.h"
#include "support/hash.h"
#include "support/process.h"
#include "support/python.h"
#include "support/text.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view kPrefix = "hf://datasets/";

/// The names between the slashes of a path.
std::vector<std::string> parts_of(std::string_view path) {
  std::vector<std::string> parts = split(path, '/');
  std::erase(parts, "");
  return parts;
}

bool is_hidden(const std::string& name) { return name.starts_with('.'); }

/// Whether `pattern` names this file or a folder above it. Hidden files are found only by name.
bool matches(std::span<const std::string> pattern, std::span<const std::string> path) {
  if (pattern.empty()) {
    return std::ranges::none_of(path, is_hidden);
  }
  if (path.empty()) {
    return false;
  }
  if (pattern[0] == "**") {
    return matches(pattern.subspan(1), path) ||
           (!is_hidden(path[0]) && matches(pattern, path.subspan(1)));
  }
  return (pattern[0] == path[0] ||
          ::fnmatch(pattern[0].c_str(), path[0].c_str(), FNM_PERIOD) == 0) &&
         matches(pattern.subspan(1), path.subspan(1));
}

/// The cache's copy of what `list` in python/posweep/corpus/hub.py prints for OWNER/NAME@REVISION.
fs::path stored_list(const std::string& repository) {
  const fs::path folder = downloads_root() / sha256("files of " + repository).substr(0, 24);
  const std::string name = path_component(repository) + ".files";  // `posweep data list` shows it.
  produce_once(folder, [&](const fs::path& work) {
    ChildProcess python(python_module("corpus.hub", {"list", hub_endpoint(), repository}));
    const std::string list = python.read_all();
    if (!python.failure().empty()) {
      throw std::runtime_error(fmt::format(
          "cannot list the files of {}{}. Check the name, and for gated or private data run `hf "
          "auth login`. On a machine that is offline, run `posweep data prepare` elsewhere with "
          "the same POSWEEP_CACHE",
          kPrefix, repository));
    }
    write_file(work / name, list);
  });
  return folder / name;
}

}  // namespace

std::string full_hub_name(const std::string& written, const Location& where) {
  const std::vector<std::string> parts =
      parts_of(written.starts_with(kPrefix) ? written.substr(kPrefix.size()) : "");
  if (parts.size() < 2) {
    throw InputError(where, fmt::format("a Hub dataset is named {}OWNER/NAME, which a folder or "
                                        "pattern may follow, but this is {}",
                                        kPrefix, quote(written)));
  }
  const bool has_revision = parts[1].find('@') != std::string::npos;
  return fmt::format("{}{}/{}{}/{}", kPrefix, parts[0], parts[1], has_revision ? "" : "@main",
                     join({parts.begin() + 2, parts.end()}, "/"));
}

std::vector<SourceFile> hub_files(const std::string& full_name) {
  const std::vector<std::string> parts = parts_of(full_name.substr(kPrefix.size()));
  const std::string repository = parts[0] + "/" + parts[1];
  const auto pattern = std::span(parts).subspan(2);
  std::vector<SourceFile> files;
  for (const std::string& line : split(read_file(stored_list(repository)), '\n')) {
    if (line.empty()) {
      continue;
    }
    const std::vector<std::string> fields = split(line, '\t');  // path, address, size, SHA-256
    const std::string& path = fields.at(0);
    // Every repository has this card, also one whose data is plain text.
    const bool is_card = path == "README.md" && parts.back() != path;
    if (!is_card && matches(pattern, parts_of(path))) {
      SourceFile& file = files.emplace_back(SourceFile::remote(fields.at(1), fields.at(3)));
      file.bytes = std::stoll(fields.at(2));
      file.hub_name = fmt::format("{}{}/{}", kPrefix, repository, path);
    }
  }
  std::ranges::sort(files, {}, &SourceFile::hub_name);
  return files;
}

}  // namespace posweep
