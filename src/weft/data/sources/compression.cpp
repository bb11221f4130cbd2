#include "weft/data/sources/compression.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

namespace weft::sources {
namespace {

using namespace std::string_view_literals;

bool is_gzip(std::string_view start) { return start.starts_with("\x1f\x8b"); }

/// pzstd's output begins with a skippable frame.
bool is_zstd(std::string_view start) {
  return start == "\x28\xb5\x2f\xfd" || (start.ends_with("\x2a\x4d\x18") && start[0] >> 4 == 5);
}

[[noreturn]] void damaged(const Input& input, std::string_view format, std::string_view cause) {
  reject("{} is a damaged {} file: {}.\nCopy or download it again.", input.name(), format, cause);
}

class Gzip final : public ByteStream {
 public:
  explicit Gzip(Input input) : input_(std::move(input)) {
    constexpr int gzip_header = 16;
    if (inflateInit2(&stream_, MAX_WBITS + gzip_header) != Z_OK) throw std::bad_alloc();
  }
  ~Gzip() override { inflateEnd(&stream_); }
  Gzip(const Gzip&) = delete;
  Gzip& operator=(const Gzip&) = delete;

  size_t read(std::span<char> bytes) override {
    stream_.next_out = reinterpret_cast<Bytef*>(bytes.data());
    stream_.avail_out = bytes.size();
    while (stream_.avail_out == bytes.size()) {
      if (is_between_members_) input_.skip_any_of("\0"sv);  // Tapes and some tools pad with these.
      const std::string_view packed = input_.ahead();
      if (packed.empty() && is_between_members_) break;
      stream_.next_in = reinterpret_cast<const Bytef*>(packed.data());
      stream_.avail_in = packed.size();
      const int status = inflate(&stream_, Z_NO_FLUSH);
      input_.skip(packed.size() - stream_.avail_in);
      is_between_members_ = status == Z_STREAM_END;
      if (status == Z_STREAM_END) {
        inflateReset(&stream_);
      } else if (status == Z_BUF_ERROR) {
        damaged(input_, "gzip", "it is cut short");
      } else if (status != Z_OK) {
        damaged(input_, "gzip", stream_.msg != nullptr ? stream_.msg : zError(status));
      }
    }
    return bytes.size() - stream_.avail_out;
  }

 private:
  Input input_;
  z_stream stream_{};
  bool is_between_members_ = false;
};

class Zstd final : public ByteStream {
 public:
  explicit Zstd(Input input) : input_(std::move(input)) {
    if (!context_) throw std::bad_alloc();
    // Large dumps are compressed with --long=31, which the library rejects by default.
    ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax, 31);
  }

  size_t read(std::span<char> bytes) override {
    ZSTD_outBuffer out{bytes.data(), bytes.size(), 0};
    while (out.pos == 0) {
      const std::string_view packed = input_.ahead();
      if (packed.empty() && is_between_frames_) break;
      ZSTD_inBuffer in{packed.data(), packed.size(), 0};
      const size_t status = ZSTD_decompressStream(context_.get(), &out, &in);
      if (ZSTD_isError(status) != 0) damaged(input_, "zstd", ZSTD_getErrorName(status));
      input_.skip(in.pos);
      is_between_frames_ = status == 0;
      if (packed.empty() && out.pos == 0 && status != 0) damaged(input_, "zstd", "it is cut short");
    }
    return out.pos;
  }

 private:
  Input input_;
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  bool is_between_frames_ = false;
};

}  // namespace

bool is_compressed(Input& input) { return is_gzip(input.peek(4)) || is_zstd(input.peek(4)); }

Input decompressed(Input input) {
  if (is_gzip(input.peek(4))) return std::move(input).through<Gzip>();
  return std::move(input).through<Zstd>();
}

}  // namespace weft::sources
