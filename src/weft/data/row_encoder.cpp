#include "weft/data/row_encoder.h"

#include <algorithm>

#include "weft/base/format.h"
#include "weft/data/chat_encoding.h"
#include "weft/data/chat_rows.h"
#include "weft/data/fields.h"
#include "weft/data/marks.h"
#include "weft/data/messages.h"
#include "weft/data/prompt_encoder.h"
#include "weft/data/token_rows.h"

namespace weft {
namespace {

Json messages_in(const Json& row, const RowShape& shape, const char* column) {
  return read_messages(shape.get(row, column), shape.columns.at(column));
}

/// Detects rows such as a spreadsheet's totals, which would only teach the model to stop.
bool are_empty(const Json& row, const RowShape& shape, const char* first, const char* second) {
  const auto is_empty = [&](const char* column) {
    return shape.find(row, column) != nullptr && shape.find_filled(row, column) == nullptr;
  };
  return is_empty(first) && is_empty(second);
}

/// Reads the prompt or the completion as turns, for rows where at least one is a list of messages.
Json turns_in(const Json& row, const RowShape& shape, const char* column, const char* role) {
  return read_turns(shape.get(row, column), shape.columns.at(column), role);
}

/// The prompt of a row whose prompt and completion are plain text; otherwise nothing.
std::optional<std::string> plain_prompt_in(const Json& row, const RowShape& shape) {
  if (shape.kind != RowKind::prompt_completion) return std::nullopt;
  const Json& prompt = shape.get(row, "prompt");
  if (prompt.is_array() || shape.get(row, "completion").is_array() || is_cell_of_messages(prompt))
    return std::nullopt;
  std::string text = shape.text(row, "prompt");
  require_no_chat_columns(row, shape, text,
                          fmt::format("instruction={},output={}", shape.columns.at("prompt"),
                                      shape.columns.at("completion")));
  return text;
}

/// With the number of messages in its `prompt` column, or 0 if it has none.
std::pair<Chat, size_t> chat_in(const Json& row, const RowShape& shape) {
  if (shape.kind == RowKind::alpaca) return {chat_of(alpaca_messages(row, shape), row, shape), 0};
  if (shape.kind != RowKind::prompt_completion) {
    const char* column = shape.kind == RowKind::messages ? "messages" : "conversations";
    return {chat_of(messages_in(row, shape, column), row, shape), 0};
  }
  Json messages = turns_in(row, shape, "prompt", "user");
  const Json completion = turns_in(row, shape, "completion", "assistant");
  messages.insert(messages.end(), completion.begin(), completion.end());
  const Chat chat = chat_of(std::move(messages), row, shape);
  return {chat, chat.messages.size() - completion.size()};
}

EncodedExample without_targets(const std::vector<TokenId>& ids, Json fields) {
  return {.ids = ids,
          .labels = std::vector(ids.size(), TokenId{no_target}),
          .fields = std::move(fields)};
}

EncodedRow row_of(EncodedExample example) {
  EncodedRow row;
  row.examples.push_back(std::move(example));
  return row;
}

}  // namespace

void refuse_media(const Json& row, const RowShape& shape) {
  for (const std::string& column : shape.unused_columns(row)) {
    const Json& value = row[column];
    if (!is_among(lower_case(column), "image images pixel_values video videos audio audios") ||
        value.empty() || (value.is_string() && value.get_ref<const std::string&>().empty()))
      continue;
    reject(
        "the row has \"{}\", and weft trains only this model's text side.\nUse rows without images "
        "or audio, or remove that column if the text stands on its own.",
        column);
  }
}

Encoding encode_plain_text(const Tokenizer& tokenizer, std::string_view text) {
  Encoding encoding = tokenizer.encode(text, true);
  auto& [ids, offsets] = encoding;
  if (ids.size() > 1 && offsets[0].empty() && ids[0] == ids[1]) {
    ids.erase(ids.begin());
    offsets.erase(offsets.begin());
  }
  return encoding;
}

EncodedRow RowEncoder::encode(const Json& row, const RowShape& shape) const {
  if (shape.use == RowUse::prompt) {
    const Prompt prompt = prompts_->from_row(row, shape.is_table);
    return {{without_targets(prompt.ids, prompt.fields())}, prompt.is_chat};
  }
  if (text_.source().has_towers) refuse_media(row, shape);
  if (shape.kind == RowKind::tokens) return read_token_row(row, shape, vocabulary_, scope_);
  EncodedRow encoded = from_untokenized(row, shape);
  for (const EncodedExample& example : encoded.examples) {
    check_vocabulary(example.ids, tokenizer(), vocabulary_);
  }
  return encoded;
}

EncodedRow RowEncoder::from_untokenized(const Json& row, const RowShape& shape) const {
  if (shape.kind == RowKind::classified) return from_classified(row, shape);
  if (shape.use == RowUse::usual) refuse_bad_answer(row, shape);
  if (shape.kind == RowKind::pair) return from_pair(row, shape);
  if (shape.kind == RowKind::chosen) return from_chosen(row, shape);
  if (shape.kind == RowKind::text) return from_text(shape.text(row, "text"));
  if (are_empty(row, shape, "instruction", "output") ||
      are_empty(row, shape, "prompt", "completion"))
    return {};
  if (shape.use == RowUse::rated) return from_rated(row, shape);
  if (const std::optional<std::string> prompt = plain_prompt_in(row, shape)) {
    return row_of(from_completed_text(*prompt + shape.text(row, "completion"),
                                      scope_.completions_only ? std::ssize(*prompt) : 0));
  }
  const auto [chat, prompt_messages] = chat_in(row, shape);
  return from_chat(chat, prompt_messages);
}

void RowEncoder::open_text(std::vector<TokenId>& ids) const {
  std::vector<TokenId> before = tokenizer().frame().first;
  if (before.size() == 1 && !ids.empty() && ids.front() == before.front()) return;
  ids.insert(ids.begin(), before.begin(), before.end());
}

void RowEncoder::close_text(std::vector<TokenId>& ids) const {
  const std::optional<TokenId> end = text_.end_of_text();
  const auto has_end = [&] { return !ids.empty() && ids.back() == end; };
  for (const TokenId id : tokenizer().frame().second) {
    if (id != end || !has_end()) ids.push_back(id);
  }
  if (end && !has_end()) ids.push_back(*end);
}

EncodedRow RowEncoder::from_text(const std::string& text) const {
  if (text.empty()) return {};
  EncodedExample encoded{.ids = tokenizer().encode_ids(text, false), .may_split = true};
  open_text(encoded.ids);
  close_text(encoded.ids);
  return row_of(std::move(encoded));
}

/// The rating is for the completion, or else for the chat's last turn.
EncodedRow RowEncoder::from_rated(const Json& row, const RowShape& shape) const {
  const std::optional<std::string> prompt = plain_prompt_in(row, shape);
  EncodedRow encoded{.is_chat = !prompt};
  if (prompt) {
    encoded.examples = {with_answer(*prompt, shape.text(row, "completion"))};
  } else {
    const auto [chat, prompt_messages] = chat_in(row, shape);
    encoded.examples = {
        with_answer(chat, prompt_messages > 0 ? prompt_messages : chat.messages.size() - 1)};
  }
  encoded.examples.front().fields = {{"label", read_rating(row, shape)}};
  return encoded;
}

/// With no EOS but the tokenizer's own, as transformers' pipelines will give it.
EncodedRow RowEncoder::from_classified(const Json& row, const RowShape& shape) const {
  const std::string text = shape.text(row, "text");
  if (text.empty()) return {};
  return row_of(without_targets(encode_plain_text(tokenizer(), text).ids,
                                {{"label", read_class(row, shape)}}));
}

EncodedExample RowEncoder::with_answer(const std::string& prompt, const std::string& answer) const {
  return sides_of(TextPair{prompt, {prompt + answer, prompt + answer}}).front();
}

/// Each side is encoded in full. Both answers start at the first position where either side differs
/// from the prompt's tokens.
std::array<EncodedExample, 2> RowEncoder::sides_of(const TextPair& pair) const {
  std::vector<TokenId> prompt = encode_plain_text(tokenizer(), pair.prompt).ids;
  if (!prompt.empty() && prompt.back() == text_.end_of_text() &&
      !tokenizer().frame().second.empty())
    prompt.pop_back();
  std::array sides{from_completed_text(pair.sides[0], 0), from_completed_text(pair.sides[1], 0)};
  for (const EncodedExample& side : sides) {
    prompt.erase(std::ranges::mismatch(prompt, side.ids).in1, prompt.end());
  }
  for (EncodedExample& side : sides) std::fill_n(side.labels.begin(), prompt.size(), no_target);
  return sides;
}

EncodedExample RowEncoder::with_answer(const Chat& chat, size_t prompt_messages) const {
  std::vector<ChatText> texts = text_.chat_template().render_examples(chat, {prompt_messages});
  if (texts.empty()) return {};
  // As in TRL, the last answer includes everything that the template writes after it.
  ChatText& text = texts.back();
  if (!text.targets.empty() && !chat.messages.back().contains("weight"))
    text.targets.back().end = std::ssize(text.text);
  std::vector<EncodedExample> examples = encode_chat(tokenizer(), text);
  if (texts.size() > 1 || examples.size() > 1) {
    reject(
        "a side of the pair has several answers, and the chat template rewrites the earlier "
        "ones, so no single text holds them as they would be generated. Keep one answer on each "
        "side.");
  }
  return examples.empty() ? EncodedExample() : std::move(examples.front());
}

std::array<EncodedExample, 2> RowEncoder::sides_of(const ChatPair& pair) const {
  return {with_answer(pair.sides[0], pair.prompt_messages),
          with_answer(pair.sides[1], pair.prompt_messages)};
}

EncodedRow RowEncoder::from_pair(const Json& row, const RowShape& shape) const {
  if (are_empty(row, shape, "chosen", "rejected")) return {};
  const auto pair = read_pair(row, shape);
  auto sides = std::visit([&](const auto& each) { return sides_of(each); }, pair);
  if (shape.use == RowUse::rated) {
    sides[0].fields = {{"label", true}};
    sides[1].fields = {{"label", false}};
    return {{sides.begin(), sides.end()}, std::holds_alternative<ChatPair>(pair)};
  }
  EncodedExample both{.rejected = std::ssize(sides[0].ids)};
  if (const Json* margin = shape.find_filled(row, "margin")) {
    const Json number =
        Json::parse(text_of(*margin).value_or(""), nullptr, /*allow_exceptions=*/false);
    if (!number.is_number())
      reject("\"{}\" is {}; expected a number.", shape.columns.at("margin"), describe(*margin));
    both.fields = {{"margin", number}};
  }
  for (EncodedExample& side : sides) {
    if (side.ids.empty()) return {};
    side.labels.front() = no_target;
    both.ids.insert(both.ids.end(), side.ids.begin(), side.ids.end());
    both.labels.insert(both.labels.end(), side.labels.begin(), side.labels.end());
  }
  return {{std::move(both)}, std::holds_alternative<ChatPair>(pair)};
}

EncodedRow RowEncoder::from_chosen(const Json& row, const RowShape& shape) const {
  const auto pair = read_pair(row, shape);
  if (const auto* chats = std::get_if<ChatPair>(&pair))
    return from_chat(chats->sides[0], scope_.answers_only ? chats->prompt_messages : 0);
  const auto& texts = std::get<TextPair>(pair);
  return row_of(
      from_completed_text(texts.sides[0], scope_.answers_only ? std::ssize(texts.prompt) : 0));
}

EncodedExample RowEncoder::from_completed_text(const std::string& text,
                                               int64_t first_target) const {
  Encoding encoding = encode_plain_text(tokenizer(), text);
  auto& [ids, offsets] = encoding;
  const std::optional<TokenId> end = text_.end_of_text();
  // A tokenizer that appends EOS does so even if the text already ends with it.
  if (ids.size() > 1 && offsets.back().empty() && ids.back() == end && ids[ids.size() - 2] == end) {
    ids.pop_back();
  }
  // Everything after the prompt's last token is a target, including a token across the boundary.
  size_t prompt_tokens = 0;
  for (size_t index = 0; index < ids.size(); ++index) {
    if (!offsets[index].empty() && offsets[index].end <= first_target) prompt_tokens = index + 1;
  }
  if (end && (prompt_tokens == ids.size() || ids.back() != end)) ids.push_back(*end);
  EncodedExample encoded{ids, ids};
  std::fill_n(encoded.labels.begin(), prompt_tokens, no_target);
  return encoded;
}

EncodedRow RowEncoder::from_chat(const Chat& chat, size_t prompt_messages) const {
  const ChatTargets targets{scope_.completions_only ? prompt_messages : 0, !scope_.answers_only};
  EncodedRow encoded{.is_chat = true};
  for (const ChatText& text : text_.chat_template().render_examples(chat, targets)) {
    std::ranges::move(encode_chat(tokenizer(), text), std::back_inserter(encoded.examples));
  }
  return encoded;
}

void check_vocabulary(std::span<const TokenId> ids, const Tokenizer& tokenizer,
                      int64_t vocabulary) {
  for (const TokenId id : ids) {
    if (id >= 0 && id < vocabulary) continue;
    reject(
        "the token {} has the id {}, outside the model's vocabulary of {}.\n"
        "Check that the tokenizer is this model's.",
        excerpt(tokenizer.decode({&id, 1})), id, vocabulary);
  }
}

}  // namespace weft
