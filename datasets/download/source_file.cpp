#include "datasets/download/source_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "datasets/appended_file.h"
#include "datasets/download/download.h"
#include "datasets/prepare/once.h"
#include "support/errors.h"
#include "support/files.h"
#include "support/hash.h"
#include "support/process.h"
#include "support/progress.h"
#include "support/text.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view kHub = "https://huggingface.co/";

fs::path download_folder(const SourceFile& file) {
  // The file's name enters the hash, since its extension tells the format.
  return downloads_root() / sha256(file.identity + file.path.string()).substr(0, 24);
}

/// A recorded hash counts before one that the server announces.
void expect_hash(const SourceFile& file, const std::string& announced,
                 const std::function<std::string()>& compute) {
  const std::vector<std::string> expected =
      file.sha256.empty() && !announced.empty() ? std::vector{announced} : file.sha256;
  if (expected.empty()) {
    return;
  }
  if (const std::string found = compute(); std::ranges::find(expected, found) == expected.end()) {
    throw InputError(Location{file.url.empty() ? file.path.string() : file.url},
                     fmt::format("its SHA-256 is {}, but should be {}; it is damaged or another "
                                 "file, so fetch it again",
                                 found, join(expected, " or ")));
  }
}

/// Continues `target`. The file `version` says of which version on the server it is the start.
void download_rest(const SourceFile& file, const fs::path& target, const fs::path& version) {
  const bool begun = fs::exists(target) && fs::exists(version) && !fs::is_empty(target);
  // Asking for the last byte again keeps the range valid when the file is already whole.
  std::int64_t size = begun ? static_cast<std::int64_t>(fs::file_size(target)) - 1 : 0;
  Download source(file, size, begun ? read_file(version) : "");
  say(fmt::format("downloading {} to {}{}", file.url, download_folder(file).string(),
                  size > 0 ? fmt::format(", from byte {} on", size) : ""));
  Progress progress("downloading " + file.path.string());
  AppendedFile output(target, size);
  std::string block(Stream::kBlock, '\0');
  while (const std::size_t count = source.read(block.data(), block.size())) {
    if (size == 0) {
      write_file(version, source.version());
    }
    output.append(std::string_view(block).substr(0, count));
    size += static_cast<std::int64_t>(count);
    const auto total = static_cast<double>(source.total_bytes());
    progress.update(static_cast<double>(size), total, human_bytes(static_cast<double>(size)));
  }
  expect_hash(file, source.announced_sha256(), [&] { return sha256_of_file(target); });
  sync_to_disk(target);
}

void download(const SourceFile& file, const fs::path& target) {
  constexpr int kMaxStarts = 3;
  const fs::path version = target.parent_path() / ".version";
  for (int start = 1;; ++start) {
    try {
      download_rest(file, target, version);
      break;
    } catch (const FileChanged&) {
      if (start == kMaxStarts) {
        throw;
      }
      warn(file.url + ": the file changed on the server; starting afresh");
      fs::remove(version);
    }
  }
  fs::remove(version);
}

/// A download that is hashed as it is read, and checked at its end.
class CheckedSource final : public ByteSource {
 public:
  explicit CheckedSource(const SourceFile& file) : file_(file), source_(file) {}

  std::size_t read(char* data, std::size_t capacity) override {
    const std::size_t count = source_.read(data, capacity);
    hash_.update(data, count);
    if (count == 0) {
      expect_hash(file_, source_.announced_sha256(), [&] { return hash_.finish(); });
    }
    return count;
  }

 private:
  SourceFile file_;
  Download source_;
  Sha256 hash_;
};

}  // namespace

fs::path downloads_root() { return cache_folder() / "downloads"; }

std::string hub_endpoint() {
  const std::string chosen(trim(variable("HF_ENDPOINT")));
  return chosen.empty() ? std::string(kHub)
                        : chosen.substr(0, chosen.find_last_not_of('/') + 1) + "/";
}

SourceFile SourceFile::local(const fs::path& path) {
  if (!fs::is_regular_file(path)) {
    throw InputError(Location{path.string()},
                     fs::exists(path) ? "this is not a regular file" : "there is no such file");
  }
  return {.path = path, .bytes = static_cast<std::int64_t>(fs::file_size(path))};
}

SourceFile SourceFile::remote(const std::string& url, const std::string& sha256) {
  const fs::path name = fs::path(url.substr(0, url.find_first_of("?#"))).filename();
  SourceFile file{.path = name.empty() || name.native().starts_with('.') ? "file" : name,
                  .url = url.starts_with(kHub) ? hub_endpoint() + url.substr(kHub.size()) : url,
                  .identity = sha256.empty() ? url : sha256,
                  .may_be_web_page =
                      !sha256.empty() || name.extension() == ".html" || name.extension() == ".htm"};
  if (!sha256.empty()) {
    file.sha256.push_back(sha256);
  }
  return file;
}

SourceFile SourceFile::built_in(const std::string& url, const std::string& mirror_path,
                                std::int64_t bytes, const std::string& sha256) {
  SourceFile file = remote(url, sha256);
  file.bytes = bytes;
  if (const char* mirror = std::getenv("POSWEEP_MIRROR"); mirror != nullptr && *mirror != '\0') {
    file.url = (fs::path(mirror) / mirror_path).string();
  }
  return file;
}

std::optional<fs::path> SourceFile::on_disk() const {
  const fs::path stored = url.empty() ? path : download_folder(*this) / path;
  return fs::exists(stored) ? std::optional(stored) : std::nullopt;
}

fs::path SourceFile::fetch() const {
  if (url.empty()) {
    return path;
  }
  const fs::path folder = download_folder(*this);
  std::error_code not_empty;
  fs::remove(folder, not_empty);  // Someone may have deleted only the file.
  produce_once(folder, [&](const fs::path& work) { download(*this, work / path); });
  return folder / path;
}

std::unique_ptr<ByteSource> SourceFile::stream() const {
  say("reading " + url);
  return std::make_unique<CheckedSource>(*this);
}

void SourceFile::remove_download() const {
  if (!url.empty()) {
    fs::remove_all(download_folder(*this));
  }
}

void SourceFile::check_hash() const {
  if (url.empty()) {
    expect_hash(*this, "", [&] { return sha256_of_file(path); });
  }
}

}  // namespace posweep
