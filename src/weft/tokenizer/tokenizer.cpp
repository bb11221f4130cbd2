#include "weft/tokenizer/tokenizer.h"

#include "weft/tokenizer/parts.h"

namespace weft {

using namespace tokenizer;

namespace {

Encoding encode_text(const Pipeline& pipeline, const PostProcessor* frame, std::string_view text,
                     bool with_offsets, const TokenLimits& limits = {}) {
  check_utf8(text);
  Encoding encoding;
  const size_t expected_tokens = text.size() / 3 + 4;
  encoding.ids.reserve(expected_tokens);
  if (with_offsets) encoding.offsets.reserve(expected_tokens);
  const auto add_special_tokens = [&](const std::vector<TokenId>& ids, int64_t at) {
    encoding.ids.insert(encoding.ids.end(), ids.begin(), ids.end());
    if (with_offsets) encoding.offsets.resize(encoding.ids.size(), {at, at});
  };
  if (frame) add_special_tokens(frame->before, 0);
  pipeline.encode(text, with_offsets, ThreadCaches::of_thread(), encoding, limits);
  if (frame) add_special_tokens(frame->after, std::ssize(text));
  return encoding;
}

}  // namespace

Tokenizer::Tokenizer(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}

Encoding Tokenizer::encode(std::string_view text, bool add_special_tokens,
                           const TokenLimits& limits) const {
  const PostProcessor* special_tokens = add_special_tokens ? &parts_->post_processor : nullptr;
  return encode_text(parts_->pipeline, special_tokens, text, true, limits);
}

std::vector<TokenId> Tokenizer::encode_ids(std::string_view text, bool add_special_tokens) const {
  const PostProcessor* special_tokens = add_special_tokens ? &parts_->post_processor : nullptr;
  return encode_text(parts_->pipeline, special_tokens, text, false).ids;
}

std::pair<std::vector<TokenId>, std::vector<TokenId>> Tokenizer::frame() const {
  return {parts_->post_processor.before, parts_->post_processor.after};
}

std::string Tokenizer::decode(std::span<const TokenId> ids, bool skip_special_tokens) const {
  Decoder::Pieces pieces;
  for (const TokenId id : ids) {
    const std::string* token = parts_->tokens.token_of(id);
    if (token && !(skip_special_tokens && parts_->is_special[id])) pieces.push_back(*token);
  }
  return parts_->decoder.decode(std::move(pieces));
}

std::optional<TokenId> Tokenizer::id_of(std::string_view token) const {
  return parts_->tokens.id_of(token);
}

const std::string* Tokenizer::token_of(TokenId id) const { return parts_->tokens.token_of(id); }

std::string Tokenizer::bytes_of(TokenId id) const {
  const std::string* token = token_of(id);
  return token != nullptr ? parts_->decoder.bytes_of(*token) : "";
}

std::string_view Tokenizer::file_text() const { return parts_->source->json; }

std::vector<AddedToken> Tokenizer::added_tokens() const {
  return {parts_->tokens.all().begin(), parts_->tokens.all().end()};
}

int64_t Tokenizer::size() const { return parts_->tokens.id_limit(); }

const std::map<std::string, std::string>& Tokenizer::named_tokens() const {
  return parts_->declared.roles;
}

const std::vector<std::string>& Tokenizer::special_tokens() const { return parts_->special_tokens; }

std::vector<std::string> Tokenizer::other_added_tokens() const {
  std::vector<std::string> tokens;
  for (const AddedToken& token : parts_->tokens.all()) {
    if (!token.special) tokens.push_back(token.content);
  }
  return tokens;
}

}  // namespace weft
