#include "weft/tokenizer/base64.h"

#include <climits>
#include <cstdint>

#include <openssl/evp.h>

namespace weft::tokenizer {
namespace {

std::string convert(int (*block)(uint8_t*, const uint8_t*, int), std::string_view input) {
  std::string output(input.size() / 3 * 4 + 5, '\0');
  const int size = block(reinterpret_cast<uint8_t*>(output.data()),
                         reinterpret_cast<const uint8_t*>(input.data()),
                         static_cast<int>(std::min<size_t>(input.size(), INT_MAX / 2)));
  output.resize(std::max(size, 0));
  return output;
}

}  // namespace

std::string to_base64(std::string_view bytes) { return convert(EVP_EncodeBlock, bytes); }

std::optional<std::string> from_base64(std::string_view text) {
  std::string bytes = convert(EVP_DecodeBlock, text);
  if (text.size() % 4 != 0 || bytes.size() != text.size() / 4 * 3) return std::nullopt;
  // OpenSSL outputs a zero byte for each padding character.
  bytes.resize(bytes.size() - text.ends_with('=') - text.ends_with("=="));
  return bytes;
}

}  // namespace weft::tokenizer
