#include "datasets/formats/stream.h"

#include <fcntl.h>
#include <unistd.h>

#include <system_error>

#include "support/errors.h"

namespace posweep {
namespace {

class FileSource final : public ByteSource {
 public:
  explicit FileSource(std::string path)
      : path_(std::move(path)), descriptor_(::open(path_.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (descriptor_ < 0) {
      throw InputError(Location{path_}, std::generic_category().message(errno));
    }
  }
  FileSource(const FileSource&) = delete;
  FileSource& operator=(const FileSource&) = delete;
  ~FileSource() override { ::close(descriptor_); }

  std::size_t read(char* data, std::size_t capacity) override {
    while (true) {
      const ssize_t count = ::read(descriptor_, data, capacity);
      if (count >= 0) {
        return static_cast<std::size_t>(count);
      }
      if (errno != EINTR) {
        throw std::system_error(errno, std::generic_category(), "cannot read " + path_);
      }
    }
  }

 private:
  std::string path_;
  int descriptor_;
};

}  // namespace

std::unique_ptr<ByteSource> open_file(const std::filesystem::path& path) {
  return std::make_unique<FileSource>(path.string());
}

std::string_view Stream::peek(std::size_t size) {
  if (buffer_.size() - taken_ < size && !ended_) {
    buffer_.erase(0, taken_);
    dropped_ += static_cast<std::int64_t>(taken_);
    taken_ = 0;
    std::size_t filled = buffer_.size();
    buffer_.resize(size + kBlock);
    while (filled < size && !ended_) {
      const std::size_t count = source_->read(&buffer_[filled], buffer_.size() - filled);
      ended_ = count == 0;
      filled += count;
    }
    buffer_.resize(filled);
  }
  return std::string_view(buffer_).substr(taken_);
}

void Stream::reject(const std::string& problem) const {
  throw InputError(Location{name_}, problem);
}

}  // namespace posweep
