#include "datasets/download/http.h"

#include <curl/curl.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <stdexcept>
#include <thread>

#include "support/progress.h"
#include "support/text.h"

namespace posweep {
namespace {

constexpr int kMostTries = 6;  // in a row without a new byte
constexpr auto kFirstPause = std::chrono::milliseconds(250);
constexpr long kPatienceSeconds = 30;

class CurlSource final : public HttpSource {
 public:
  CurlSource(std::string url, std::int64_t offset) : url_(std::move(url)), received_(offset) {
    if (!multi_ || !easy_) {
      throw std::runtime_error("libcurl could not start");
    }
    set(CURLOPT_URL, url_.c_str());
#if CURL_AT_LEAST_VERSION(7, 85, 0)
    set(CURLOPT_PROTOCOLS_STR, "http,https");
#else
    set(CURLOPT_PROTOCOLS, static_cast<long>(CURLPROTO_HTTP | CURLPROTO_HTTPS));
#endif
    set(CURLOPT_USERAGENT, "posweep");
    set(CURLOPT_FOLLOWLOCATION, 1L);
    set(CURLOPT_MAXREDIRS, 10L);
    set(CURLOPT_FAILONERROR, 1L);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_CONNECTTIMEOUT, kPatienceSeconds);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, kPatienceSeconds);
    set(CURLOPT_ERRORBUFFER, error_.data());
    set(CURLOPT_WRITEFUNCTION, on_data);
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_HEADERFUNCTION, on_header);
    set(CURLOPT_HEADERDATA, this);
    for (const char* variable : {"SSL_CERT_FILE", "CURL_CA_BUNDLE"}) {
      if (const char* certificates = std::getenv(variable)) {
        set(CURLOPT_CAINFO, certificates);
      }
    }
    start();
  }
  CurlSource(const CurlSource&) = delete;
  CurlSource& operator=(const CurlSource&) = delete;
  ~CurlSource() override { curl_multi_remove_handle(multi_.get(), easy_.get()); }

  std::int64_t total_bytes() const override { return total_; }
  std::string announced_sha256() const override { return announced_; }

  std::size_t read(char* data, std::size_t capacity) override {
    while (arrived_.empty() && !finished_) {
      advance();
    }
    const std::size_t count = arrived_.copy(data, capacity);
    arrived_.erase(0, count);
    return count;
  }

 private:
  template <typename Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(easy_.get(), option, value);
  }

  long status() const {
    long code = 0;
    curl_easy_getinfo(easy_.get(), CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  void start() {
    const std::string range = fmt::format("{}-", received_);
    set(CURLOPT_RANGE, received_ > 0 ? range.c_str() : nullptr);
    server_place_ = -1;
    error_[0] = '\0';
    curl_multi_add_handle(multi_.get(), easy_.get());
  }

  void advance() {
    int running = 0;
    if (const CURLMcode code = curl_multi_perform(multi_.get(), &running); code != CURLM_OK) {
      fail(curl_multi_strerror(code));
    }
    int more = 0;
    if (const CURLMsg* done = curl_multi_info_read(multi_.get(), &more)) {
      finished_ = done->data.result == CURLE_OK;
      if (!finished_) {
        retry(done->data.result);
      }
    } else if (arrived_.empty()) {
      curl_multi_poll(multi_.get(), nullptr, 0, 1000, nullptr);
    }
  }

  void retry(CURLcode result) {
    const std::string cause = error_[0] == '\0' ? curl_easy_strerror(result) : error_.data();
    const bool refused =
        result == CURLE_HTTP_RETURNED_ERROR && status() < 500 && status() != 408 && status() != 429;
    const bool lasting = refused || result == CURLE_TOO_MANY_REDIRECTS ||
                         result == CURLE_PEER_FAILED_VERIFICATION ||
                         result == CURLE_UNSUPPORTED_PROTOCOL || result == CURLE_URL_MALFORMAT;
    if (lasting || ++failures_ == kMostTries) {
      fail(cause);
    }
    warn(fmt::format("{}: {}; trying again from byte {}", url_, cause, received_));
    curl_multi_remove_handle(multi_.get(), easy_.get());
    std::this_thread::sleep_for(kFirstPause * (1U << static_cast<unsigned>(failures_ - 1)));
    start();
  }

  [[noreturn]] void fail(std::string_view cause) const {
    throw std::runtime_error(fmt::format(
        "cannot download {}: {}. Running this again resumes. On a machine that is offline, run "
        "`posweep data prepare` elsewhere with the same POSWEEP_CACHE, or name local files",
        url_, cause));
  }

  static std::size_t on_data(char* data, std::size_t /*one*/, std::size_t size, void* source) {
    auto& self = *static_cast<CurlSource*>(source);
    if (self.server_place_ < 0) {
      // A server that ignores ranges sends the file from its start.
      self.server_place_ = self.status() == 206 ? self.received_ : 0;
      curl_off_t length = -1;
      curl_easy_getinfo(self.easy_.get(), CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
      self.total_ = length < 0 ? 0 : self.server_place_ + length;
    }
    const std::size_t known = std::min<std::size_t>(size, self.received_ - self.server_place_);
    self.arrived_.append(data + known, size - known);
    self.server_place_ += static_cast<std::int64_t>(size);
    self.received_ += static_cast<std::int64_t>(size - known);
    self.failures_ = size > known ? 0 : self.failures_;
    return size;
  }

  static std::size_t on_header(char* data, std::size_t /*one*/, std::size_t size, void* source) {
    // For a small file the Hub's tag is a shorter Git hash.
    const std::vector<std::string> parts = split(lowercase({data, size}), '"');
    if (parts.size() == 3 && parts[0].starts_with("x-linked-etag:") && parts[1].size() == 64) {
      static_cast<CurlSource*>(source)->announced_ = parts[1];
    }
    return size;
  }

  std::string url_;
  std::array<char, CURL_ERROR_SIZE> error_{};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> easy_{curl_easy_init(), curl_easy_cleanup};
  std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi_{curl_multi_init(),
                                                               curl_multi_cleanup};
  std::string arrived_;
  std::int64_t received_;           // the place in the file after what has arrived
  std::int64_t server_place_ = -1;  // of the next byte of this response; -1 before its first
  std::int64_t total_ = 0;
  std::string announced_;
  int failures_ = 0;
  bool finished_ = false;
};

}  // namespace

std::unique_ptr<HttpSource> open_url(const std::string& url, std::int64_t offset) {
  [[maybe_unused]] static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  return std::make_unique<CurlSource>(url, offset);
}

}  // namespace posweep
