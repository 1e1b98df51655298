#include "datasets/shared_bytes.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <system_error>

namespace posweep {

SharedBytes SharedBytes::own(std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  SharedBytes shared;
  shared.view_ = *owner;
  shared.owner_ = owner;
  return shared;
}

SharedBytes SharedBytes::map(const std::filesystem::path& path) {
  const std::size_t size = std::filesystem::file_size(path);
  if (size == 0) {
    return {};
  }
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  void* address =
      descriptor < 0 ? MAP_FAILED : ::mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor, 0);
  const int cause = errno;
  if (descriptor >= 0) {
    ::close(descriptor);
  }
  if (address == MAP_FAILED) {
    throw std::system_error(cause, std::generic_category(), "cannot map " + path.string());
  }
  SharedBytes shared;
  shared.owner_ = std::shared_ptr<void>(address, [size](void* start) { ::munmap(start, size); });
  shared.view_ = {static_cast<const char*>(address), size};
  shared.mapped_ = true;
  return shared;
}

void SharedBytes::release_pages() const {
  if (mapped_) {
    ::madvise(const_cast<char*>(view_.data()), view_.size(), MADV_DONTNEED);
  }
}

}  // namespace posweep
