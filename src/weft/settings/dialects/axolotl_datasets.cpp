// A data set's `type` says how axolotl turns its rows into prompts and answers.

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/settings/dialects/tools.h"

namespace weft::dialects {
namespace {

using enum Verdict;

// clang-format off
constexpr auto axolotl_dataset_keys = std::to_array<ForeignKeys>({
  {needless, "ds_type trust_remote_code preprocess_shards", "weft detects a file's format, and runs no loading script", "false"},
  {needless, "template_thinking_key split_thinking", "weft gives reasoning to the template in the form that it takes", "false"},
  {lacking, "shards shards_idx", "weft takes rows by their place.\nUse a split such as train[:10%]", "false true"},
  {lacking, "message_field_training_detail input_transform logprobs_field field_human field_model conversation",
   "weft has no such option.\nConvert the rows to messages, and leave it out", "none"},
});

/// Stanford Alpaca's prompt, in each of axolotl's styles: its system text, and its turn with an
/// input and without one.
struct AlpacaStyle {
  std::string_view type;
  std::string_view before_system;
  std::string_view after_system;
  std::string_view with_input;
  std::string_view without_input;
};

constexpr auto alpaca_styles = std::to_array<AlpacaStyle>({
  {"alpaca", "", "\n\n",
   "### Instruction:\n{instruction}\n\n### Input:\n{input}\n\n### Response:\n",
   "### Instruction:\n{instruction}\n\n### Response:\n"},
  {"alpaca:chat", "SYSTEM: ", "\n",
   "USER: {instruction}\n{input}\nASSISTANT:", "USER: {instruction}\nASSISTANT:"},
  {"alpaca:chatml", "<|im_start|>system\n", "<|im_end|>\n",
   "<|im_start|>user\n{instruction}\n{input}<|im_end|>\n<|im_start|>assistant\n",
   "<|im_start|>user\n{instruction}<|im_end|>\n<|im_start|>assistant\n"},
  {"alpaca:phi", "<|system|>\n", "<|end|>\n",
   "<|user|>\n{instruction}<|end|>{input}<|assistant|>", "<|user|>\n{instruction}<|end|>\n<|assistant|>\n"},
});

/// After "chatml." or "llama3.", a type's name says which column has the user's request.
constexpr auto request_columns = std::to_array<std::pair<std::string_view, const char*>>({
  {"intel", "question"}, {"icr", "input"}, {"prompt_pairs", "prompt"}, {"ultra", "prompt"},
  {"argilla", "instruction"},
});
// clang-format on

SourceOptions alpaca_options(const AlpacaStyle& style) {
  const auto prompt = [&](std::string_view task, std::string_view turn) {
    return fmt::format(
        "{}Below is an instruction that describes a task{}. Write a response that appropriately "
        "completes the request.{}{}",
        style.before_system, task, style.after_system, turn);
  };
  return {
      .rename = {{"completion", "output"}},
      .format = {{"prompt",
                  {prompt(", paired with an input that provides further context", style.with_input),
                   prompt("", style.without_input)}}},
      .keep = {"prompt", "completion"}};
}

void take_column(SourceOptions& options, Section& section, const char* key, const char* column,
                 const char* usual) {
  if (std::string name = section.text(key, usual); name != column)
    options.rename[column] = std::move(name);
}

std::string take_format(Translation& job, Section& section, const char* key, const char* usual) {
  const std::optional<Entry> entry = section.take(key);
  if (!entry) return usual;
  std::string format = job.text_of(*entry);
  try {
    std::ignore = RowFormat(format);
    return format;
  } catch (const InputError& expected) {
    job.refuse(*entry, fmt::format("weft expects {}", expected.what()));
    return usual;
  }
}

/// A `type` that is a mapping of columns and formats.
SourceOptions user_defined_options(Translation& job, Section type, const std::string& objective) {
  SourceOptions options;
  take_column(options, type, "field_system", "system", "system");
  if (objective == "sft") {
    take_column(options, type, "field_instruction", "instruction", "instruction");
    take_column(options, type, "field_input", "input", "input");
    take_column(options, type, "field_output", "completion", "output");
    const std::string system = take_format(job, type, "system_format", "{system}");
    const std::string usual = type.text("system_prompt");
    const std::string fixed = usual.empty() ? ""
                                            : RowFormat::escaped(RowFormat(system).fill(
                                                  [&](const auto&) { return std::string(usual); }));
    const std::optional<Entry> other = type.peek("no_input_format");
    const Names turns{take_format(job, type, "format", "{instruction} {input} "),
                      take_format(job, type, "no_input_format", "{instruction} ")};
    if (other && turns[0] != turns[1] &&
        std::ranges::count(RowFormat(turns[0]).columns(), "input") == 0)
      job.refuse(*other,
                 "format has no {input}, so weft uses it for every row.\nGive both the same text");
    for (const std::string& start : {system, fixed}) {
      for (const std::string& turn : turns) options.format["prompt"].push_back(start + turn);
    }
    options.keep = {"prompt", "completion"};
  } else {
    take_column(options, type, "field_prompt", "prompt", "prompt");
    options.format["prompt"] = {take_format(job, type, "prompt_format", "{prompt}")};
    options.keep = objective == "kto" ? Names{"completion", "label"} : Names{"chosen", "rejected"};
    for (const std::string& column : options.keep) {
      take_column(options, type, ("field_" + column).c_str(), column.c_str(), column.c_str());
      if (column == "label") continue;
      options.format[column] = {
          take_format(job, type, (column + "_format").c_str(), ('{' + column + '}').c_str())};
    }
    options.keep.emplace_back("prompt");
  }
  type.refuse_the_rest();
  return options;
}

/// weft knows the keys and roles of OpenAI's and ShareGPT's messages.
void take_message_options(Translation& job, Section& source, SourceOptions& options) {
  Mapping& keys = options.message_keys;
  if (const std::optional<Entry> mappings = source.take("message_property_mappings")) {
    for (const Entry& item : parts_of(*mappings)) keys[item.key] = job.text_of(item);
  }
  for (const auto& [key, field] : KeyPairs{{"message_field_role", "role"},
                                           {"message_field_content", "content"},
                                           {"message_field_training", "train"},
                                           {"field_thinking", "reasoning_content"}}) {
    if (std::string name = source.text(key); !name.empty()) keys[field] = std::move(name);
  }
  std::erase_if(keys, [](const Mapping::value_type& key) {
    return key.first == key.second ||
           is_among(key.first + '=' + key.second,
                    "role=from content=value reasoning_content=thinking");
  });
  if (const std::optional<Entry> roles = source.take("roles")) {
    for (const Entry& role : parts_of(*roles)) {
      for (const Entry& item : Translation::items_of(role)) {
        if (std::string name = job.text_of(item); name != role.key) options.roles[name] = role.key;
      }
    }
  }
  options.drop_system = source.truth("drop_system_message") == true;
}

/// Not in the table of keys, which would take `[]` and `none` for a disabled option.
void check_trained_turns(Translation& job, Section& source) {
  if (const std::optional<Entry> entry = source.peek("roles_to_train")) {
    const Names roles = source.list("roles_to_train");
    const auto answers = [](const std::string& role) {
      return is_among(role, "assistant gpt model");
    };
    if (roles.empty() || !std::ranges::all_of(roles, answers))
      job.refuse(
          *entry,
          "weft trains on the assistant's turns.\nLeave it out, and mark the turns to skip with "
          "\"weight\": 0, or set train_on_inputs for all turns");
  }
  for (const char* key : {"train_on_eos", "train_on_eot"}) {
    if (const std::optional<Entry> entry = source.take(key); entry && entry->value != "turn")
      job.refuse(*entry, "weft trains on the end of each assistant turn.\nSet it to turn");
  }
}

class AxolotlDatasets {
 public:
  AxolotlDatasets(Translation& job, std::string objective)
      : job_(job), objective_(std::move(objective)) {}

  std::vector<Source> read(const Entry& list) {
    std::vector<Source> sources;
    for (const Entry& item : Translation::items_of(list)) {
      if (item.value.is_string()) {
        sources.push_back({item.value});
        continue;
      }
      Section source = job_.section_of(item);
      SourceOptions options = options_for_type(source, list.key == "pretraining_dataset");
      if (const std::string skip = source.text("skip"); !skip.empty()) {
        const std::string split = take_split(job_, source, "split");
        options.split =
            fmt::format("{}[{:.0f}:]", SplitSlice::parse(split).name, number_of(skip).value_or(0));
      }
      std::ranges::move(take_load_dataset_arguments(job_, item, source, options),
                        std::back_inserter(sources));
      take_template(source);
      check_trained_turns(job_, source);
      source.drop(axolotl_dataset_keys);
      source.refuse_the_rest();
    }
    return sources;
  }

  bool has_chats() const { return has_chats_; }

 private:
  SourceOptions options_for_type(Section& source, bool is_for_pretraining) {
    const std::optional<Entry> entry = source.take("type");
    if (entry && entry->value.is_object())
      return user_defined_options(job_, job_.section_of(*entry), objective_);
    const std::string type = entry ? job_.text_of(*entry) : is_for_pretraining ? "pretrain" : "";
    SourceOptions options;
    if (type.empty()) {
      has_chats_ |= objective_ != "sft";
      return options;
    }
    if (objective_ != "sft") return options_for_preferences(source, *entry);
    if (type == "completion" || type == "pretrain") {
      take_column(options, source, source.peek("field") ? "field" : "text_column", "text", "text");
      source.take("text_column");
      options.keep = {"text"};
    } else if (type == "chat_template" || type == "sharegpt") {
      has_chats_ = true;
      take_column(options, source, "field_messages", "messages",
                  type == "sharegpt" ? "conversations" : "messages");
      take_column(options, source, "field_tools", "tools", "tools");
      take_message_options(job_, source, options);
      options.keep = {"messages", "tools"};
      if (!options.drop_system) options.keep.emplace_back("system");
    } else if (const auto* style = std::ranges::find(alpaca_styles, type, &AlpacaStyle::type);
               style != alpaca_styles.end()) {
      options = alpaca_options(*style);
    } else {
      job_.refuse(
          *entry,
          "weft has the types chat_template, alpaca and completion.\nOr give a mapping with "
          "field_instruction, field_output and format as the type");
    }
    return options;
  }

  SourceOptions options_for_preferences(Section& source, const Entry& entry) {
    has_chats_ = true;
    const std::string type = entry.value;
    const std::string family = type.substr(0, type.find('.'));
    const std::string variant = type.substr(type.rfind('.') + 1);
    const bool is_kto = objective_ == "kto";
    SourceOptions options{.keep = is_kto ? Names{"output", "label"} : Names{"chosen", "rejected"}};
    if (is_among(family, "chatml llama3")) choose_template(entry, family);
    if (objective_ == "grpo") {
      job_.refuse(entry,
                  "weft calls no function to prepare the rows.\nGive them a prompt column, and "
                  "leave it out");
    } else if (family == "passthrough") {
      options.keep.clear();
    } else if (is_among(type, "chat_template chat_template.default") && !is_kto) {
      take_column(options, source, "field_messages", "prompt", "messages");
      options.keep.emplace_back("prompt");
    } else if (variant == "argilla_chat" || (type == "chat_template.argilla" && !is_kto)) {
      if (is_kto) options = {.rename = {{"messages", "completion"}}, .keep = {"messages", "label"}};
    } else if (type == "bradley_terry.chat_template" || is_among(family, "chatml llama3")) {
      const auto* column =
          std::ranges::find(request_columns, variant, [](const auto& each) { return each.first; });
      if (column != request_columns.end() || family == "bradley_terry") {
        options.rename["instruction"] = family == "bradley_terry" ? "input" : column->second;
      } else if (variant == "default" || variant == family) {
        options.format["instruction"] = {"{prompt}", "{input}", "{question}", "{instruction}"};
      } else {
        job_.refuse(entry, "weft has no such type");
      }
      if (is_kto) options.rename["output"] = "completion";
      options.keep.insert(options.keep.end(), {"instruction", "system"});
    } else {
      job_.refuse(entry,
                  "weft has the types chat_template, chatml and llama3 for this method, or a "
                  "mapping of columns and formats");
    }
    take_column(options, source, "field_chosen", "chosen", "chosen");
    take_column(options, source, "field_rejected", "rejected", "rejected");
    take_message_options(job_, source, options);
    return options;
  }

  void take_template(Section& source) {
    if (const std::optional<Entry> jinja = source.take("chat_template_jinja")) {
      source.take("chat_template");
      choose_template(*jinja, job_.text_of(*jinja));
    } else if (const std::optional<Entry> name = source.take("chat_template")) {
      choose_template(*name, job_.text_of(*name));
    }
  }

  /// A data set's template takes the place of the file's.
  void choose_template(const Entry& entry, const std::string& name) {
    if (template_ && template_->value != name)
      job_.refuse(entry, "another data set has another template, and weft trains with one");
    template_ = entry;
    template_->key = "chat_template";
    template_->value = name;
    job_.top.override_in_file(*template_);
  }

  Translation& job_;
  std::string objective_;
  bool has_chats_ = false;
  std::optional<Entry> template_;
};

}  // namespace

bool translate_axolotl_datasets(Translation& job, const std::string& objective) {
  AxolotlDatasets reader(job, objective);
  std::optional<Entry> list = job.top.take("datasets");
  if (const std::optional<Entry> stream = job.top.take("pretraining_dataset")) {
    if (list) job.refuse(*stream, "datasets is given too.\nGive one of the two");
    list = stream;
    job.top.take_from_file("sample_packing");  // Without it, axolotl fills its rows too.
    job.set_defaults({{"dataset_streaming", "true"}, {"packing", "true"}});
  }
  const std::vector<Source> sources = list ? reader.read(*list) : std::vector<Source>();
  if (list) set_sources(job, "dataset", sources, *list);
  if (const std::optional<Entry> tests = job.top.take("test_datasets"))
    set_sources(job, "eval_dataset", reader.read(*tests), *tests);
  if (sources.empty() || sources.front().options.format.empty()) return reader.has_chats();
  // Other data that a flag names gets the same prompt format.
  SourceOptions options = sources.front().options.for_other_split();
  options.config.clear();
  if (job.command() == Command::generate) {
    options.rename.erase("completion");
    options.keep = {"prompt"};
  }
  for (const char* key : {"dataset", "eval_dataset"}) {
    const std::optional<Entry> flag = job.top.peek(key);
    if (!flag || !flag->is_flag || job.top.peek(key + std::string("_options"))) continue;
    job.set(key + std::string("_options"), options.to_json(), *flag);
    job.note(fmt::format("{} gets the prompt format of the file's first data set.", flag->where));
  }
  return reader.has_chats();
}

}  // namespace weft::dialects
