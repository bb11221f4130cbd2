#include "weft/data/sources/encoding.h"

#include "weft/tokenizer/unicode.h"

namespace weft::sources {
namespace {

class WideText final : public ByteStream {
 public:
  WideText(Input input, WideEncoding encoding) : input_(std::move(input)), encoding_(encoding) {}

  size_t read(std::span<char> bytes) override {
    const std::string_view wide = input_.peek(bytes.size() / 2);  // Two bytes become three at most.
    utf8_.clear();
    input_.skip(encoding_.convert(wide, utf8_));
    if (utf8_.empty() && !wide.empty()) encoding_.damaged(input_.name(), line_);
    line_ += count_line_ends(utf8_);
    return utf8_.copy(bytes.data(), bytes.size());
  }

 private:
  Input input_;
  WideEncoding encoding_;
  std::string utf8_;
  int64_t line_ = 1;
};

class LfLineEnds final : public ByteStream {
 public:
  explicit LfLineEnds(Input input) : input_(std::move(input)) {}

  size_t read(std::span<char> bytes) override {
    char* end = bytes.data();
    while (end == bytes.data()) {
      std::string_view rest(bytes.data(), input_.read(bytes));
      if (rest.empty()) break;
      while (!rest.empty()) {
        if (std::exchange(follows_cr_, false) && rest.starts_with('\n')) rest.remove_prefix(1);
        const size_t cr = rest.find('\r');
        const size_t size = cr == npos ? rest.size() : cr + 1;
        if (end != rest.data()) std::copy_n(rest.begin(), size, end);
        end += size;
        rest.remove_prefix(size);
        follows_cr_ = cr != npos;
        if (follows_cr_) end[-1] = '\n';
      }
    }
    return end - bytes.data();
  }

 private:
  Input input_;
  bool follows_cr_ = false;
};

}  // namespace

Input as_utf8(Input input) {
  if (const auto wide = WideEncoding::detect(input.peek(4096))) {
    input = std::move(input).through<WideText>(*wide);
  }
  while (input.skip_prefix(byte_order_mark)) {
  }
  return input;
}

Input with_lf_line_ends(Input input) { return std::move(input).through<LfLineEnds>(); }

size_t find_stray_byte(std::string_view bytes) { return tokenizer::valid_utf8_size(bytes); }

void not_utf8(std::string_view what, std::string_view bytes) {
  const size_t stray = find_stray_byte(bytes);
  size_t from =
      std::max(bytes.substr(0, stray).rfind('\n') + 1, stray - std::min<size_t>(stray, 24));
  while (from < stray && tokenizer::is_continuation(bytes[from])) ++from;
  const std::string_view before = bytes.substr(from, stray - from);
  reject(
      "{} is not UTF-8: it has the byte 0x{:02X}{}.\n"
      "The file may be Windows-1252 or Latin-1. Save it as UTF-8, or convert it with "
      "`iconv -f WINDOWS-1252 -t UTF-8`.",
      what, static_cast<uint8_t>(bytes[stray]), before.empty() ? "" : " after " + excerpt(before));
}

}  // namespace weft::sources
