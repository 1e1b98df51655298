#include "datasets/formats/compression.h"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>
#include <fnmatch.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <clocale>
#include <optional>

#include "support/errors.h"
#include "support/text.h"

namespace posweep {
namespace {

/// What gzip and zstd share: any number of frames, the last of which must be whole.
class FrameSource : public ByteSource {
 public:
  FrameSource(Stream input, const char* format) : input_(std::move(input)), format_(format) {}

  std::size_t read(char* data, std::size_t capacity) final {
    while (true) {
      const std::string_view packed = input_.peek(1);
      if (packed.empty() && frame_ended_) {
        return 0;
      }
      const Step done = step(packed, data, capacity);
      input_.skip(done.taken);
      frame_ended_ = done.frame_ended;
      if (done.given > 0) {
        return done.given;
      }
      if (packed.empty() && !frame_ended_) {
        reject("it is truncated");
      }
    }
  }

 protected:
  struct Step {
    std::size_t taken;
    std::size_t given;
    bool frame_ended;
  };

  virtual Step step(std::string_view packed, char* data, std::size_t capacity) = 0;

  [[noreturn]] void reject(const char* cause) const {
    input_.reject(fmt::format("the {} data fails at byte {}: {}; copy or download the file again",
                              format_, input_.position(), cause));
  }

 private:
  Stream input_;
  const char* format_;
  bool frame_ended_ = false;
};

class GzipSource final : public FrameSource {
 public:
  explicit GzipSource(Stream input) : FrameSource(std::move(input), "gzip") {
    constexpr int kExpectGzipHeader = 16;
    if (inflateInit2(&state_, MAX_WBITS + kExpectGzipHeader) != Z_OK) {
      throw std::bad_alloc();
    }
  }
  GzipSource(const GzipSource&) = delete;
  GzipSource& operator=(const GzipSource&) = delete;
  ~GzipSource() override { inflateEnd(&state_); }

 private:
  Step step(std::string_view packed, char* data, std::size_t capacity) override {
    state_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(packed.data()));
    state_.avail_in = static_cast<uInt>(packed.size());
    state_.next_out = reinterpret_cast<Bytef*>(data);
    state_.avail_out = static_cast<uInt>(capacity);
    const int result = inflate(&state_, Z_NO_FLUSH);
    if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR) {
      reject(state_.msg == nullptr ? zError(result) : state_.msg);
    }
    if (result == Z_STREAM_END) {
      inflateReset(&state_);
    }
    return {packed.size() - state_.avail_in, capacity - state_.avail_out, result == Z_STREAM_END};
  }

  z_stream state_{};
};

class ZstdSource final : public FrameSource {
 public:
  explicit ZstdSource(Stream input) : FrameSource(std::move(input), "zstd") {
    if (!state_) {
      throw std::bad_alloc();
    }
    // By default, files made with --long=28 or more are refused.
    ZSTD_DCtx_setParameter(state_.get(), ZSTD_d_windowLogMax,
                           ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);
  }

 private:
  Step step(std::string_view packed, char* data, std::size_t capacity) override {
    ZSTD_inBuffer in{packed.data(), packed.size(), 0};
    ZSTD_outBuffer out{data, capacity, 0};
    const std::size_t result = ZSTD_decompressStream(state_.get(), &out, &in);
    if (ZSTD_isError(result) != 0) {
      reject(ZSTD_getErrorName(result));
    }
    return {in.pos, out.pos, result == 0};
  }

  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> state_{ZSTD_createDCtx(), ZSTD_freeDCtx};
};

[[noreturn]] void reject_zip(archive* zip, const std::string& name) {
  const char* cause = archive_error_string(zip);
  throw InputError(Location{name},
                   fmt::format("the zip archive is truncated or damaged ({}); copy or download it "
                               "again",
                               cause == nullptr ? "no cause given" : trim(cause)));
}

class ZipMemberSource final : public ByteSource {
 public:
  ZipMemberSource(archive* zip, std::string name) : zip_(zip), name_(std::move(name)) {}

  std::size_t read(char* data, std::size_t capacity) override {
    const la_ssize_t count = archive_read_data(zip_, data, capacity);
    if (count < 0) {
      reject_zip(zip_, name_);
    }
    return static_cast<std::size_t>(count);
  }

 private:
  archive* zip_;
  std::string name_;
};

/// Returns the member's name, or nothing after the last.
std::optional<std::string> next_zip_file(archive* zip, const std::string& archive_name) {
  // libarchive gives names in the thread's locale, and drops those that it cannot spell.
  static const locale_t utf8 = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  while (true) {
    archive_entry* entry = nullptr;
    const locale_t before = ::uselocale(utf8);
    const int result = archive_read_next_header(zip, &entry);
    const char* name = result == ARCHIVE_OK ? archive_entry_pathname(entry) : nullptr;
    ::uselocale(before);
    if (result == ARCHIVE_EOF) {
      return std::nullopt;
    }
    if (name == nullptr) {
      reject_zip(zip, archive_name);
    }
    if (archive_entry_filetype(entry) == AE_IFREG) {
      return name;
    }
  }
}

bool is_wanted(const std::filesystem::path& member, const MemberFilter& filter) {
  for (const std::filesystem::path& part : member) {
    if (part.native().starts_with('.') && part != ".") {
      return false;
    }
  }
  const auto matches = [&](const std::string& pattern) {
    return pattern.empty() || member == pattern ||
           ::fnmatch(pattern.c_str(), member.c_str(), FNM_LEADING_DIR) == 0;
  };
  return matches(filter.pattern) && std::ranges::none_of(filter.except, matches);
}

}  // namespace

Stream unpacked(Stream stream) {
  const std::string name = stream.name();
  const std::string_view head = stream.peek(4);
  if (head.starts_with("\x1F\x8B")) {
    return {std::make_unique<GzipSource>(std::move(stream)), name};
  }
  // pzstd starts with a skippable frame.
  if (head.starts_with("\x28\xB5\x2F\xFD") || head.starts_with("\x50\x2A\x4D\x18")) {
    return {std::make_unique<ZstdSource>(std::move(stream)), name};
  }
  return stream;
}

void for_each_zip_member(const std::filesystem::path& path, const MemberFilter& filter,
                         const std::function<bool(Stream)>& visit) {
  const std::unique_ptr<archive, int (*)(archive*)> zip(archive_read_new(), archive_read_free);
  // This reader starts from the directory at the end, and so notices any truncation.
  archive_read_support_format_zip_seekable(zip.get());
  if (archive_read_open_filename(zip.get(), path.c_str(), Stream::kBlock) != ARCHIVE_OK) {
    reject_zip(zip.get(), path.string());
  }
  bool found = false;
  while (const auto member = next_zip_file(zip.get(), path.string())) {
    if (is_wanted(*member, filter)) {
      found = true;
      const std::string name = path.string() + "/" + *member;
      if (!visit({std::make_unique<ZipMemberSource>(zip.get(), name), name})) {
        return;
      }
    }
  }
  if (!found) {
    throw InputError(Location{path.string()},
                     fmt::format("the archive has no file{}{}",
                                 filter.pattern.empty() ? "" : " " + quote(filter.pattern),
                                 filter.except.empty() ? "" : " that is not held out"));
  }
}

}  // namespace posweep
