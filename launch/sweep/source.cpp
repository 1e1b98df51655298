#include "launch/sweep/source.h"

#include <fmt/format.h>

#include <algorithm>

#include "support/files.h"
#include "support/format_version.h"
#include "support/hash.h"
#include "support/progress.h"
#include "support/text.h"
#include "support/yaml.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

constexpr std::int64_t kContextFormat = 1;
constexpr const char* kCopyName = "sweep.yaml";
constexpr const char* kContextName = "sweep-context.json";

}  // namespace

Config context_of(const SweepSource& source, const fs::path& base) {
  std::vector<Config> assignments;
  std::ranges::transform(source.assignments, std::back_inserter(assignments), Config::text);
  Config files = Config::map();
  for (const auto& [name, text] : source.python_files) {
    files.set(name, Config::text(text));
  }
  return Config::map({{"format", Config::integer(kContextFormat)},
                      {"base", Config::text(base.string())},
                      {"default_name", Config::text(source.default_name)},
                      {"set", Config::list(assignments)},
                      {"python_files", files}});
}

SweepSource with_context(Config file, const Config& context) {
  reject_newer_format(context.at("format"), kContextFormat);
  SweepSource source{.file = std::move(file),
                     .base = context.at("base").as_text("base"),
                     .default_name = context.at("default_name").as_text("default_name")};
  for (const Config& assignment : context.at("set").items()) {
    source.assignments.push_back(assignment.as_text("set"));
  }
  if (const Config* files = context.find("python_files")) {
    for (const auto& [name, text] : files->entries()) {
      source.python_files[name] = text.scalar();
    }
  }
  return source;
}

SweepSource load_sweep_source(const fs::path& file, const std::vector<std::string>& assignments) {
  const fs::path folder = fs::absolute(file).parent_path();
  SweepSource source{.file = load_yaml(file), .base = folder, .default_name = file.stem().string()};
  if (file.filename() == kCopyName && fs::exists(folder / kContextName)) {
    source = with_context(source.file, load_yaml(folder / kContextName));
    source.base = fs::weakly_canonical(folder / source.base);
    source.stored_in = folder;
    std::erase_if(source.python_files,
                  [&](const auto& kept) { return fs::exists(source.base / kept.first); });
    if (!source.assignments.empty()) {
      say(fmt::format("as {} says, these still apply: --set {}", kContextName,
                      join(source.assignments, " --set ")));
    }
  }
  source.assignments.insert(source.assignments.end(), assignments.begin(), assignments.end());
  source.text = fs::is_regular_file(file) ? read_file(file) : source.file.json();
  return source;
}

void keep_sweep_source(const SweepSource& source, const fs::path& folder) {
  const fs::path copy = folder / kCopyName;
  const bool has_context = fs::exists(folder / kContextName);
  if (source.text.empty()) {
    return;
  }
  if (fs::exists(copy)) {
    const std::string old = read_file(copy);
    const bool ours =
        has_context && read_file(folder / kContextName).find(sha256(old)) != std::string::npos;
    if (!ours && old != source.text) {
      warn(copy.string() + " is not as posweep wrote it, so it stays, but it is not this sweep's");
    }
    if (!ours && (!has_context || old != source.text)) {
      return;
    }
  }
  // The base is relative, so that the folder can move together with the corpus.
  Config context = context_of(source, fs::proximate(source.base, folder));
  context.set("sha256", Config::text(sha256(source.text)));
  write_file(folder / kContextName, context.json());
  write_file(copy, source.text);
}

}  // namespace posweep
