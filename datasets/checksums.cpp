#include "datasets/checksums.h"

#include <zlib.h>

#include <array>
#include <bit>

#include "support/errors.h"

namespace posweep {
namespace {

constexpr std::size_t kCheckedBytes = 4096;  // a page, so that a check reads no more from the disk
using Sum = std::array<char, 4>;

Sum sum_of(std::string_view bytes, std::size_t block) {
  bytes = bytes.substr(block * kCheckedBytes, kCheckedBytes);
  return std::bit_cast<Sum>(static_cast<std::uint32_t>(
      crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size())));
}

}  // namespace

void Checksums::compute(const SharedBytes& bytes,
                        const std::function<void(std::string_view)>& store) {
  std::string sums;
  for (std::size_t block = 0; block * kCheckedBytes < bytes.view().size(); ++block) {
    sums.append(sum_of(bytes.view(), block).data(), sizeof(Sum));
    if (sums.size() == kCheckedBytes) {
      store(sums);
      sums.clear();
      bytes.release_pages();
    }
  }
  store(sums);
}

void Checksums::check(std::string_view bytes, std::size_t begin, std::size_t end) const {
  const std::string_view sums = stored_.view();
  for (std::size_t block = begin / kCheckedBytes; !message_.empty() && block * kCheckedBytes < end;
       ++block) {
    if (sums.size() < (block + 1) * sizeof(Sum) ||
        sums.compare(block * sizeof(Sum), sizeof(Sum), sum_of(bytes, block).data(), sizeof(Sum)) !=
            0) {
      throw InputError(message_);
    }
  }
}

}  // namespace posweep
