#include "datasets/download/transfer.h"
#include "support/errors.h"

namespace posweep {

std::unique_ptr<Transfer> start_http_transfer(const std::string& url, std::int64_t /*first_byte*/) {
  throw InputError("this posweep was built without libcurl and cannot download " + url +
                   "; download it yourself and name it with the key folder, files or tokenizer");
}

}  // namespace posweep
