// The text half of model_input.h: the tokenizer, the chat template and the sequence length.

#include <fmt/chrono.h>

#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/chat/built_in_templates.h"
#include "weft/job/model_input.h"
#include "weft/job/user_code.h"
#include "weft/model/config_reader.h"
#include "weft/model/wrapped_config.h"
#include "weft/settings/setting_info.h"

namespace weft {
namespace {

constexpr int64_t longest_default = 2048;

void add_template(ModelText::Source& text, const std::string& name) {
  text.template_name = name;
  const BuiltInTemplate* built_in = find_built_in_template(name);
  if (is_template_text(name)) {
    text.template_name = "chat_template";
    text.template_source = name;
  } else if (built_in != nullptr && !std::filesystem::is_regular_file(name)) {
    text.template_source = built_in->source;
    text.is_template_built_in = true;
    std::ranges::copy(built_in->special_tokens, std::back_inserter(text.new_special_tokens));
  } else if (std::filesystem::exists(name)) {
    text.template_source = read_file(name);
  } else {
    reject(
        "chat_template is {}, and there is no such file.\nName a Jinja file, or chatml, llama3, "
        "gemma, phi3 or alpaca.",
        excerpt(name));
  }
}

std::string suggest_scaling(const Architecture& model, int64_t length) {
  if (model.rotaries.empty()) return "";
  const Rotary& rotary = model.rotaries.front();
  if (rotary.scaling == "longrope" || model.rereads_long_text) {
    return "\nExpect a high loss at first, unless --model_config gives a longrope scaling for that "
           "length.";
  }
  const double factor = std::ceil(100.0 * length / rotary.unscaled_positions) / 100;
  return fmt::format(
      "\nIt learns the new positions faster with RoPE scaling: --model_config "
      "{}rope_scaling.factor={}",
      rotary.scaling == "default" ? "rope_scaling.rope_type=yarn," : "", factor);
}

}  // namespace

void ModelInput::read_text(const Settings& settings, Command command) {
  const Json& fields = settings.model_config.values;
  const ConfigReader config(text_fields(config_), source_.config_file().string());
  const Path& adapter = source_.adapter_folder();
  const bool adapter_has_own = source_.has_adapter() && Tokenizer::exists_in(adapter);
  ModelText::Source text{.name = source_.is_easy() ? settings.base_model : settings.model,
                         .folder = adapter_has_own ? adapter : source_.folder(),
                         .end_tokens = config.token_ids("eos_token_id"),
                         .new_tokens = settings.add_tokens,
                         .new_special_tokens = settings.add_special_tokens,
                         .eos_token = settings.eos_token,
                         .template_variables = settings.chat_template_kwargs.values,
                         .time = resolve_template_time(settings),
                         .has_towers = source_architecture_.is_wrapped};
  if (!settings.tools.empty() && find_setting("tools")->used_by(command))
    text.tools = load_user_code({{"load_tools", settings.tools}}).at("schemas");
  if (!settings.chat_template.empty()) add_template(text, settings.chat_template);
  Path generation_file = adapter / "generation_config.json";
  if (!source_.has_adapter() || !std::filesystem::exists(generation_file)) {
    generation_file = source_.folder() / generation_file.filename();
  }
  if (std::filesystem::exists(generation_file)) {
    generation_config_ = read_json_object(generation_file);
    for (const char* key : {"bos_token_id", "eos_token_id", "pad_token_id"}) {
      if (fields.contains(key)) generation_config_[key] = fields[key];
    }
  }
  stop_tokens_ = ConfigReader(generation_config_, generation_file).token_ids("eos_token_id");
  if (stop_tokens_.empty()) stop_tokens_ = text.end_tokens;
  text.stop_tokens = stop_tokens_;

  if (!settings.tokenizer.empty()) {
    const TokenizerSource other = open_tokenizer(settings.tokenizer, settings.tokenizer_revision);
    text.name = settings.tokenizer;
    text.folder = other.folder;
    tokenizer_commit_ = other.commit;
  } else if (!settings.tokenizer_revision.empty()) {
    reject("tokenizer_revision is given without tokenizer. Use --model_revision for the model's.");
  }
  if (const std::string& fallback = settings.fallback_chat_template;
      !fallback.empty() && text.template_name.empty() && !ModelText(text).has_chat_template()) {
    log::info("note: {} has no chat template, so it gets fallback_chat_template.", text.name);
    add_template(text, fallback);
  }
  text_ = std::make_unique<ModelText>(std::move(text));
  // These are saved with the model even if no row uses them, so validate them now.
  if (!settings.tokenizer.empty()) text_->tokenizer();
  if (!settings.chat_template.empty()) text_->chat_template();
  for (const auto& [name, value] : settings.chat_template_kwargs.values.items()) {
    if (!text_->chat_template().mentions(name)) {
      reject(
          "chat_template_kwargs sets {}, which the chat template never reads.\nCheck its "
          "spelling, or leave it out.",
          excerpt(name));
    }
  }
  if (!settings.eos_token.empty() && std::ranges::count(stop_tokens_, text_->end_of_text()) == 0) {
    stop_tokens_.push_back(*text_->end_of_text());
    generation_config_["eos_token_id"] = stop_tokens_;
    generation_config_.erase("_from_model_config");
  }
}

int64_t resolve_max_length(const Settings& settings, const ModelInput& input) {
  const Architecture& model = input.source_architecture();
  if (settings.max_length == 0) return model.context_length();
  const int64_t length = settings.max_length.value_or(std::min(model.positions, longest_default));
  if (length > model.positions && model.has_learned_positions()) {
    reject("max_length is {}, and {} has learned only {} positions. Try --max_length {}.", length,
           settings.model, model.positions, model.positions);
  }
  if (length > model.context_length()) {
    const bool is_raised = input.architecture().positions == length;
    log::warn("max_length is {}, and {} was made for {} positions{}.{}", length, settings.model,
              model.context_length(),
              is_raised ? fmt::format("; a saved model's config will say {}", length) : "",
              suggest_scaling(model, length));
  }
  return length;
}

std::string resolve_template_time(const ModelSettings& settings) {
  const std::string& given = settings.chat_template_time;
  if (given.empty()) {
    const std::time_t now = std::time(nullptr);
    std::tm local{};
    return fmt::format("{:%Y-%m-%d}", *localtime_r(&now, &local));
  }
  if (parse_time(given)) return given;
  reject("chat_template_time is {}; expected a date such as 2025-07-26, or 2025-07-26T09:30:00.",
         excerpt(given));
}

}  // namespace weft
