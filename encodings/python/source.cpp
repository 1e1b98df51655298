#include "encodings/python/source.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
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

/// The Python encodings with a source, at any depth.
std::vector<const Config*> python_entries(const Config& settings) {
  if (is_python(settings)) {
    return settings.find("source") == nullptr ? std::vector<const Config*>()
                                              : std::vector{&settings};
  }
  std::vector<const Config*> found;
  for (const Config& item : settings.items()) {
    std::ranges::copy(python_entries(item), std::back_inserter(found));
  }
  for (const auto& [key, value] : settings.entries()) {
    std::ranges::copy(python_entries(value), std::back_inserter(found));
  }
  return found;
}

/// A control character could make a terminal hide a line.
std::string printable(std::string source) {
  std::ranges::replace_if(
      source, [](unsigned char c) { return c < ' ' && c != '\n' && c != '\t'; }, '?');
  return source;
}

}  // namespace

Config with_python_sources(Config encoding, const std::filesystem::path& base, PythonFiles& files,
                           const std::filesystem::path& stored_in) {
  if (encoding.is_list()) {
    std::vector<Config> items = encoding.items();
    for (Config& item : items) {
      item = with_python_sources(item, base, files, stored_in);
    }
    return Config::list(items).located(encoding.where());
  }
  if (!is_python(encoding)) {
    for (const auto& [key, value] : std::vector(encoding.entries())) {
      encoding.set(key, with_python_sources(value, base, files, stored_in));
    }
    return encoding;
  }
  bool trusted = stored_in.empty();
  if (const Config* file = encoding.find("file");
      file != nullptr && encoding.find("source") == nullptr) {
    const std::string name = file->as_text("file");
    if (!files.contains(name)) {
      files.emplace(name, read_source(base / name, file->where()));
      trusted = trusted || *std::filesystem::relative(base / name, stored_in).begin() == "..";
    }
    encoding.set("source", Config::text(files.at(name)));
  }
  if (const Config* source = encoding.find("source"); source != nullptr && trusted) {
    const std::scoped_lock lock(trust().mutex);
    trust().sources.insert(source->scalar());
  }
  return encoding;
}

PythonFiles python_sources(const Config& encoding) {
  PythonFiles files;
  for (const Config* entry : python_entries(encoding)) {
    if (const Config* file = entry->find("file")) {  // An identity has only a hash.
      files.emplace(file->scalar(), entry->at("source").scalar());
    }
  }
  return files;
}

void check_readable_copies(const Config& encoding, const std::filesystem::path& folder) {
  const auto reject = [](const std::filesystem::path& copy) {
    throw InputError({copy.string()},
                     "the code in this file differs from the code in the checkpoint, which is what "
                     "would run. Delete the file, and leave out --trust-code to see that code");
  };
  for (const auto& [file, source] : python_sources(encoding)) {
    const std::filesystem::path copy = (folder / file).replace_extension(".py");
    if (std::filesystem::exists(copy) && read_source(copy, {}) != source) {
      reject(copy);
    }
    if (const std::filesystem::path config = folder / "config.json";
        std::filesystem::exists(config) &&
        std::ranges::count(python_sources(load_yaml(config)), source,
                           &PythonFiles::value_type::second) == 0) {
      reject(config);
    }
  }
}

std::atomic<double>& python_time_limit() {
  static std::atomic<double> seconds = HUGE_VAL;
  return seconds;
}

void trust_stored_code() { trust().all = true; }

void require_trust(const Config& settings) {
  const std::scoped_lock lock(trust().mutex);
  std::set<std::string> unread;
  for (const Config* entry : python_entries(settings)) {
    if (const std::string& source = entry->at("source").scalar();
        !trust().all && !trust().sources.contains(source)) {
      unread.insert(printable(source));
    }
  }
  if (!unread.empty()) {
    throw InputError(
        fmt::format("this Python code came with these results, and could do anything:\n\n{}\nTo "
                    "run it, add --trust-code",
                    join({unread.begin(), unread.end()}, "\n\nAnd this:\n\n")));
  }
}

}  // namespace posweep
