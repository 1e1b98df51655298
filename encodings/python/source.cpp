#include "encodings/python/source.h"

#include <fmt/format.h>

#include <atomic>
#include <mutex>
#include <set>

#include "support/files.h"
#include "support/text.h"
#include "support/yaml.h"

namespace posweep {
namespace {

constexpr std::uintmax_t kMaxBytes = 128 << 10;

struct Trust {
  std::mutex mutex;
  std::set<std::string> sources;
  std::atomic<bool> all = false;
};

Trust& trust() {
  static Trust instance;
  return instance;
}

bool is_python(const Config& entry) {
  return entry.find("type") != nullptr && lowercase(entry.at("type").scalar()) == "python";
}

/// Drops a byte order mark and normalises line endings, as Python does, so that run ids do not
/// depend on the editor that saved the file.
std::string read_source(const std::filesystem::path& file, const Location& where) {
  std::error_code absent;
  if (!std::filesystem::is_regular_file(file, absent)) {
    throw InputError(where, fmt::format("there is no file {}; relative paths start at the sweep "
                                        "file's folder",
                                        file.string()));
  }
  if (std::filesystem::file_size(file) > kMaxBytes) {
    throw InputError(where, file.string() + " is over 128 KiB, and every run keeps a copy of it");
  }
  const std::string text = read_file(file);
  std::string source;
  for (std::size_t i = text.starts_with("\xEF\xBB\xBF") ? 3 : 0; i < text.size(); ++i) {
    if (text.compare(i, 2, "\r\n") != 0) {
      source += text[i] == '\r' ? '\n' : text[i];
    }
  }
  parse_yaml(Config::text(source).canonical(), file.string());  // refuses what is not UTF-8
  return source;
}

}  // namespace

Config with_python_sources(Config encoding, const std::filesystem::path& base, PythonFiles& files) {
  if (encoding.is_list()) {
    std::vector<Config> items = encoding.items();
    for (Config& item : items) {
      item = with_python_sources(item, base, files);
    }
    return Config::list(items).located(encoding.where());
  }
  if (!is_python(encoding)) {
    for (const auto& [key, value] : std::vector(encoding.entries())) {
      encoding.set(key, with_python_sources(value, base, files));
    }
    return encoding;
  }
  if (const Config* file = encoding.find("file");
      file != nullptr && encoding.find("source") == nullptr) {
    const std::string name = file->as_text("file");
    if (!files.contains(name)) {
      files.emplace(name, read_source(base / name, file->where()));
    }
    encoding.set("source", Config::text(files.at(name)));
  }
  if (const Config* source = encoding.find("source")) {
    const std::scoped_lock lock(trust().mutex);
    trust().sources.insert(source->scalar());
  }
  return encoding;
}

PythonFiles python_sources(const Config& encoding) {
  if (is_python(encoding)) {
    return {{encoding.at("file").scalar(), encoding.at("source").scalar()}};
  }
  PythonFiles files;
  for (const Config& item : encoding.items()) {
    files.merge(python_sources(item));
  }
  for (const auto& [key, value] : encoding.entries()) {
    files.merge(python_sources(value));
  }
  return files;
}

void trust_stored_code() { trust().all = true; }

bool may_run(const std::string& source) {
  const std::scoped_lock lock(trust().mutex);
  return trust().all || trust().sources.contains(source);
}

}  // namespace posweep
