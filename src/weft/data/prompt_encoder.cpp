#include "weft/data/prompt_encoder.h"

#include "weft/base/format.h"
#include "weft/data/chat_encoding.h"
#include "weft/data/chat_rows.h"
#include "weft/data/fields.h"
#include "weft/data/messages.h"
#include "weft/data/token_rows.h"

namespace weft {
namespace {

/// Its text, or the whole message if it calls tools.
Json reference_in(const Json& answer) {
  return answer.contains("tool_calls") ? answer : answer.value("content", Json());
}

/// Two whole texts may agree beyond their prompt, and that would show the model its answer's start.
size_t end_of_transcript_prompt(const std::string& common) {
  constexpr std::string_view turn = "\n\nAssistant:";
  const size_t last = common.rfind(turn);
  if (last != std::string::npos) return last + turn.size();
  reject(
      "the pair has no prompt column, so it is not clear where its answers start.\nGive the rows a "
      "\"prompt\".");
}

}  // namespace

PromptEncoder::PromptEncoder(const ModelText& text, const Settings& settings,
                             const Architecture& model)
    : text_(text),
      settings_(settings),
      vocabulary_(model.vocabulary),
      context_length_(model.context_length()),
      columns_(settings.columns) {
  columns_.erase("text");
  if (const auto node = columns_.extract("reference")) reference_column_ = node.mapped();
  check_renamed_columns(columns_);
}

Json PromptEncoder::fingerprint() const {
  const std::optional<bool> is_chat = settings_.apply_chat_template;
  return {settings_.system_prompt, is_chat ? Json(*is_chat) : Json(), reference_column_,
          context_length_, text_.source().tools};
}

void PromptEncoder::check_length(const Prompt& prompt, std::string_view remedy) const {
  if (std::ssize(prompt.ids) < context_length_) return;
  reject("the prompt has {}, and the model's context length is {}.\n{}",
         counted(std::ssize(prompt.ids), "token"), format_count(context_length_), remedy);
}

Prompt PromptEncoder::from_plain_text(const std::string& text) const {
  if (!settings_.system_prompt.empty()) {
    throw TextSetupError(
        "system_prompt needs a chat template, and the prompt is plain text.\nPut its text into the "
        "prompt, or pass --apply_chat_template true.");
  }
  auto [ids, offsets] = encode_plain_text(text_.tokenizer(), text);
  // Some tokenizers end every text with EOS, after which the model would start another.
  ids.resize(ids.size() - std::min(ids.size(), text_.tokenizer().frame().second.size()));
  if (ids.empty()) reject("the prompt has no tokens.");
  check_vocabulary(ids, text_.tokenizer(), vocabulary_);
  return {.ids = std::move(ids), .input = text};
}

Prompt PromptEncoder::from_text(const std::string& text, bool is_chat) const {
  if (!settings_.apply_chat_template.value_or(is_chat)) return from_plain_text(text);
  return from_chat({Json::array({message("user", text)})});
}

Prompt PromptEncoder::from_chat(Chat chat) const {
  if (!settings_.system_prompt.empty() && chat.messages.front()["role"] != "system")
    chat.messages.insert(chat.messages.begin(), message("system", settings_.system_prompt));
  if (!text_.source().tools.is_null()) chat.tools = text_.source().tools;
  std::vector<TokenId> ids =
      encode_chat_prompt(text_.tokenizer(), text_.chat_template().render_prompt(chat));
  if (ids.empty()) reject("the chat template gives the prompt no tokens.");
  check_vocabulary(ids, text_.tokenizer(), vocabulary_);
  return {.ids = std::move(ids),
          .is_chat = true,
          .input = std::move(chat.messages),
          .template_variables = std::move(chat.variables)};
}

Prompt PromptEncoder::from_turns(Json messages, const Json& row, const RowShape& shape,
                                 Json& reference) const {
  if (reference.is_null() && !messages.empty() && is_answer(messages.back())) {
    reference = reference_in(messages.back());
    messages.erase(messages.size() - 1);
  }
  if (messages.empty()) reject("the chat has no turn before its answer.");
  return from_chat(chat_of(std::move(messages), row, shape));
}

Prompt PromptEncoder::from_ids(const Json& row, const RowShape& shape, Json& reference) const {
  EncodedRow encoded = read_token_row(row, shape, vocabulary_, {});
  if (encoded.examples.size() != 1) reject("the row is packed; expected one prompt in each row.");
  auto& [ids, labels, may_split, rejected, fields] = encoded.examples.front();
  const auto is_target = [](int32_t label) { return label != no_target; };
  const auto last = std::find_if(labels.rbegin(), labels.rend(), is_target);
  const Range answer{labels.rend() - std::find_if_not(last, labels.rend(), is_target),
                     labels.rend() - last};
  if (answer.begin > 0) {
    const std::span own = std::span(ids).subspan(answer.begin, answer.size());
    reference = text_.has_tokenizer()
                    ? Json(text_.tokenizer().decode(own, /*skip_special_tokens=*/true))
                    : Json(std::vector(own.begin(), own.end()));
    ids.resize(answer.begin);
  }
  if (ids.empty()) reject("\"{}\" has no tokens.", shape.columns.at("input_ids"));
  return {
      .ids = ids, .has_answer = labels.empty() ? ids.size() > 1 : !answer.empty(), .input = ids};
}

Prompt PromptEncoder::without_answer(const Json& row, const RowShape& shape,
                                     Json& reference) const {
  const auto name = [&](const char* column) { return shape.columns.at(column); };
  const auto from_request = [&](const std::string& text, bool is_chat, Json history) {
    if (settings_.apply_chat_template.value_or(is_chat) || !history.empty()) {
      history.push_back(message("user", text));
      return from_turns(std::move(history), row, shape, reference);
    }
    require_no_chat_columns(
        row, shape, text,
        "instruction=" + name(shape.columns.contains("prompt") ? "prompt" : "instruction"));
    return from_plain_text(text);
  };
  switch (shape.kind) {
    case RowKind::tokens: return from_ids(row, shape, reference);
    case RowKind::messages:
    case RowKind::sharegpt: {
      const char* column = shape.kind == RowKind::messages ? "messages" : "conversations";
      return from_turns(read_messages(shape.get(row, column), name(column)), row, shape, reference);
    }
    case RowKind::alpaca:
      if (shape.find_filled(row, "output") != nullptr) reference = shape.text(row, "output");
      return from_request(alpaca_request(row, shape), text_.has_chat_template(),
                          history_messages(row, shape));
    case RowKind::pair: {
      auto pair = read_pair(row, shape);
      if (const auto* texts = std::get_if<TextPair>(&pair)) {
        const size_t end = shape.find(row, "prompt") != nullptr
                               ? texts->prompt.size()
                               : end_of_transcript_prompt(texts->prompt);
        reference = texts->sides[0].substr(end);
        return from_text(texts->prompt.substr(0, end), /*is_chat=*/false);
      }
      Chat& chosen = std::get<ChatPair>(pair).sides[0];
      reference = reference_in(chosen.messages.back());
      chosen.messages.erase(chosen.messages.size() - 1);
      if (chosen.messages.empty()) reject("the chat has no turn before its answer.");
      return from_chat(std::move(chosen));
    }
    default: break;
  }
  const Json& prompt = shape.get(row, "prompt");
  const Json* completion = shape.find_filled(row, "completion");
  const bool is_chat = prompt.is_array() || is_cell_of_messages(prompt) ||
                       (completion != nullptr && completion->is_array());
  if (!is_chat) {
    if (completion != nullptr) reference = shape.text(row, "completion");
    return from_request(shape.text(row, "prompt"), /*is_chat=*/false, Json::array());
  }
  if (completion != nullptr)
    reference = reference_in(read_turns(*completion, name("completion"), "assistant").back());
  return from_turns(read_turns(prompt, name("prompt"), "user"), row, shape, reference);
}

RowShape PromptEncoder::shape_of(const Json& row, bool is_table) const {
  const auto has = [&](const Mapping::value_type& column) {
    return find_field(row, column.second) != nullptr;
  };
  const bool are_optional = settings_.dataset.size() + settings_.eval_dataset.size() > 1;
  RowShape shape = detect_prompt_shape(
      row, !are_optional || std::ranges::any_of(columns_, has) ? columns_ : Mapping());
  shape.is_table = is_table;
  if (shape.find(row, "documents") != nullptr &&
      !(text_.has_chat_template() && text_.chat_template().mentions("documents"))) {
    shape.columns.erase("documents");
  }
  return shape;
}

Prompt PromptEncoder::from_row(Json row, bool is_table) const {
  const RowShape shape = shape_of(row, is_table);
  if (text_.source().has_towers) refuse_media(row, shape);
  if (!reference_column_.empty()) {
    const RowShape named{.columns = {{"reference", reference_column_}}};
    row["reference"] = Json(named.get(row, "reference"));
  }
  if (is_table && is_blank_text(row.value("reference", Json()))) row["reference"] = nullptr;
  Json reference;
  Prompt prompt = without_answer(row, shape, reference);
  check_length(prompt, "Shorten it, or pass --on_bad_row skip to leave such rows out.");
  if (!text_.source().tools.is_null() && !prompt.is_chat) {
    throw TextSetupError(
        "tools need a chat, and the prompt is not one.\nGive it as messages, or pass "
        "--apply_chat_template true.");
  }
  prompt.has_answer |= !reference.is_null();
  prompt.columns = row;
  if (!row.value("reference", Json()).is_null()) return prompt;
  if (!reference.is_null()) prompt.columns["reference"] = std::move(reference);
  if (shape.kind == RowKind::prompt_completion && shape.columns.at("completion") == "completion")
    prompt.columns.erase("completion");
  return prompt;
}

std::optional<bool> PromptEncoder::has_answer(const Json& row, bool is_table) const {
  try {
    return from_row(row, is_table).has_answer;
  } catch (const TextSetupError&) {
    throw;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace weft
