#include "weft/settings/setting_info.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <glob.h>
#include <ranges>

#include <fmt/ranges.h>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/kernels/cuda/gpu_info.h"
#include "weft/settings/config_values.h"
#include "weft/settings/mesh_values.h"

namespace weft {
namespace {

constexpr unsigned bit(Command command) { return 1U << static_cast<int>(command); }
constexpr unsigned in_plan = bit(Command::plan);
constexpr unsigned in_train = bit(Command::train) | in_plan;
constexpr unsigned in_data = bit(Command::data);
constexpr unsigned in_generate = bit(Command::generate);
constexpr unsigned in_chat = bit(Command::chat);
constexpr unsigned in_serve = bit(Command::serve);
constexpr unsigned generating = in_generate | in_chat | in_serve;
constexpr unsigned in_eval = bit(Command::eval);
constexpr unsigned in_export = bit(Command::export_model);
constexpr unsigned in_push = bit(Command::push);
constexpr unsigned pushing = in_train | in_push;
constexpr unsigned with_loss = in_train | in_eval;
constexpr unsigned in_doctor = bit(Command::doctor);
constexpr unsigned launched = with_loss | generating | in_doctor;
constexpr unsigned with_data = with_loss | in_data;
constexpr unsigned with_rows = with_data | in_generate;
constexpr unsigned with_model = with_loss | generating;
constexpr unsigned saving = in_train | in_export;
constexpr unsigned everywhere = with_data | generating | saving;

Names gpu_model_keys() {
  Names keys;
  for (const GpuModel& gpu : known_gpus()) keys.emplace_back(gpu.key);
  return keys;
}

Mapping float_spellings() {
  return {{"float32", "fp32 torch.float32 jnp.float32"},
          {"bfloat16", "bf16 torch.bfloat16 jnp.bfloat16"}};
}

/// Empty for a list or an object, so that it matches no keyword or number.
std::string as_word(const Json& value) {
  return value.is_string() ? lower_case(value.get<std::string>()) : "";
}

Names pieces_between_commas(const std::string& text) {
  Names pieces;
  for (const auto piece : std::views::split(text, ','))
    pieces.emplace_back(piece.begin(), piece.end());
  return pieces;
}

Names split_at_commas(const std::string& text) {
  Names parts;
  for (const std::string& part : pieces_between_commas(text)) parts.emplace_back(trimmed(part));
  return parts;
}

bool names_a_file(const std::string& name) {
  const std::string path = expand_home(name);
  // The path up to the end of the component with the last comma. A glob or a config may follow.
  const std::string start = path.substr(0, path.find_first_of("/:", path.rfind(',')));
  if (std::error_code absent; std::filesystem::exists(start, absent)) return true;
  glob_t matches{};
  const bool has_match = glob(path.c_str(), GLOB_NOESCAPE | GLOB_NOSORT, nullptr, &matches) == 0;
  globfree(&matches);
  return has_match;
}

/// A comma inside the name of a file or folder that exists does not end an item.
Names split_paths(const std::string& text) {
  constexpr size_t most_pieces_in_a_name = 16;
  const Names pieces = pieces_between_commas(text);
  Names paths;
  for (std::span rest(pieces); !rest.empty();) {
    const auto joined = [&](size_t count) {
      return std::string(trimmed(fmt::format("{}", fmt::join(rest.first(count), ","))));
    };
    size_t count = std::min(rest.size(), most_pieces_in_a_name);
    while (count > 1 && !names_a_file(joined(count))) --count;
    paths.push_back(joined(count));
    rest = rest.subspan(count);
  }
  return paths;
}

/// `{1,2}` and `[0,1]` stay whole.
Names split_regexes(const std::string& text) {
  Names regexes;
  int64_t open = 0;
  for (const std::string& part : split_at_commas(text)) {
    if (open > 0) {
      regexes.back() += ',' + part;
    } else {
      regexes.push_back(part);
    }
    for (const char sign : part)
      open += (sign == '{' || sign == '[') - (sign == '}' || sign == ']');
  }
  return regexes;
}

/// A comma that is not followed by NAME= is part of the previous value.
Names split_pairs(const std::string& text) {
  Names pairs;
  for (const std::string& piece : pieces_between_commas(text)) {
    if (pairs.empty() || piece.find('=') != std::string::npos) {
      pairs.push_back(piece);
    } else {
      pairs.back() += ',' + piece;
    }
  }
  for (std::string& pair : pairs) pair = std::string(trimmed(pair));
  return pairs;
}

double parse_number(const Json& value, const SettingInfo& info, bool whole) {
  const double number = number_of(as_word(value)).value_or(NAN);
  // From 2^53 on, a double no longer holds every whole number.
  const bool valid = !whole || (number == std::floor(number) && std::abs(number) < 0x1p53);
  if (valid && number >= info.minimum && number <= info.maximum && number < info.below) {
    return number;
  }
  std::string expected = whole ? "a whole number" : "a number";
  if (std::isfinite(info.minimum)) expected += fmt::format(" of at least {}", info.minimum);
  if (std::isfinite(info.maximum)) expected += fmt::format(" and at most {}", info.maximum);
  if (std::isfinite(info.below)) expected += fmt::format(" and below {}", info.below);
  throw InputError(expected);
}

void parse(const Json& value, const SettingInfo& info, double& field) {
  field = parse_number(value, info, false);
}

void parse(const Json& value, const SettingInfo& info, int64_t& field) {
  field = static_cast<int64_t>(parse_number(value, info, true));
}

void parse(const Json& value, const SettingInfo& /*info*/, bool& field) {
  const std::optional<bool> truth = truth_of(as_word(value));
  if (!truth) reject("true or false");
  field = *truth;
}

void parse(const Json& value, const SettingInfo& info, std::string& field) {
  if (info.choices.empty()) {
    if (!value.is_string()) reject("text");
    field = info.is_path ? expand_home(value) : value.get<std::string>();
    return;
  }
  field = as_word(value.is_array() && value.size() == 1 ? value.front() : value);
  if (std::ranges::count(info.choices, field) == 0) {
    reject("one of {}", fmt::join(info.choices, ", "));
  }
}

template <ChoiceNames names>
void parse(const Json& value, const SettingInfo& info, Choice<names>& field) {
  std::string name;
  parse(value, info, name);
  field = Choice<names>::parse(name).value();
}

template <ChoiceNames names>
void parse(const Json& value, const SettingInfo& info, Choices<names>& field) {
  if (value.is_object() || value.empty()) reject("one of {}", fmt::join(info.choices, ", "));
  Choice<names> item = std::exchange(field.items, {}).front();
  for (const Json& name : value.is_string() ? Json(split_at_commas(value)) : value) {
    parse(name, info, item);
    field.items.push_back(item);
  }
}

void parse(const Json& value, const SettingInfo& info, Names& field) {
  if (value.is_object() || !std::ranges::all_of(value, &Json::is_string)) reject("a list of names");
  const auto split = info.is_regex ? split_regexes : info.is_path ? split_paths : split_at_commas;
  field = !value.is_string() ? value.get<Names>() : info.is_literal ? Names{value} : split(value);
  if (std::ranges::count(field, "") > 0) reject("a list of names, none of them empty");
  if (info.is_path) std::ranges::transform(field, field.begin(), expand_home);
}

void parse(const Json& value, const SettingInfo& info, Numbers& field) {
  if (value.is_object()) reject("a list of numbers");
  for (const Json& part : value.is_string() ? Json(split_at_commas(value)) : value) {
    field.push_back(parse_number(part.is_number() ? Json(part.dump()) : part, info, false));
  }
}

void parse(const Json& value, const SettingInfo& info, Mapping& field) {
  const char* example =
      info.key == "env" ? "WANDB_MODE=offline" : "prompt=question,completion=answer";
  if (!std::ranges::all_of(value, &Json::is_string)) reject("pairs such as {}", example);
  if (value.is_object()) {
    field = value.get<Mapping>();
    return;
  }
  field.clear();
  for (const std::string& pair : value.is_string() ? split_pairs(value) : value.get<Names>()) {
    const size_t sign = pair.find('=');
    if (sign == std::string::npos) reject("pairs such as {}", example);
    if (!field.emplace(pair.substr(0, sign), pair.substr(sign + 1)).second) {
      reject("each name once");
    }
  }
}

/// Numbers with units, as in "1h30m", or one number of seconds.
void parse(const Json& value, const SettingInfo& info, Duration& field) {
  static const std::map<std::string, double, std::less<>> units{
      {"s", 1}, {"sec", 1}, {"m", 60}, {"min", 60}, {"h", 3600}, {"d", 86400}};
  std::string text = as_word(value);
  std::erase(text, ' ');
  if (text.find_first_not_of("0123456789.") == std::string::npos) text += 's';
  field.seconds = 0;
  for (std::string_view rest = text; !rest.empty() && !std::isnan(field.seconds);) {
    double count = NAN;
    rest = {std::from_chars(rest.begin(), rest.end(), count, std::chars_format::fixed).ptr,
            rest.end()};
    const auto unit = units.find(rest.substr(0, rest.find_first_of("0123456789.")));
    field.seconds += unit != units.end() && count >= 0 ? count * unit->second : NAN;
    if (unit != units.end()) rest.remove_prefix(unit->first.size());
  }
  if (std::isnan(field.seconds) || field.seconds < info.minimum || field.seconds > info.maximum) {
    reject("a time such as 20s, 10min or 1h30m, from {:.0f} to {:.0f} seconds", info.minimum,
           info.maximum);
  }
}

/// Such as "500MB", "2GiB" or Slurm's "2G", or a number of bytes.
void parse(const Json& value, const SettingInfo& /*info*/, ByteSize& field) {
  static const std::map<std::string, double, std::less<>> units{
      {"", 1},       {"b", 1},        {"kb", 1e3},     {"mb", 1e6},     {"gb", 1e9},
      {"tb", 1e12},  {"kib", 0x1p10}, {"mib", 0x1p20}, {"gib", 0x1p30}, {"tib", 0x1p40},
      {"k", 0x1p10}, {"m", 0x1p20},   {"g", 0x1p30},   {"t", 0x1p40}};
  std::string text = as_word(value);
  std::erase(text, ' ');
  double count = NAN;
  const auto unit = units.find(std::from_chars(text.data(), text.data() + text.size(), count).ptr);
  const double bytes = unit != units.end() ? count * unit->second : NAN;
  if (std::isnan(bytes) || bytes < 1 || bytes > 0x1p53) reject("a size such as 500MB or 5GB");
  field.bytes = std::llround(bytes);
}

void parse(const Json& value, const SettingInfo& /*info*/, MeshSizes& field) {
  field = parse_mesh_sizes(value);
}

void parse(const Json& value, const SettingInfo& /*info*/, PartitionRules& field) {
  field = parse_partition_rules(value);
}

void parse(const Json& value, const SettingInfo& /*info*/, OptionsOfSources& field) {
  field = parse_options_of_sources(value);
}

void parse(const Json& value, const SettingInfo& /*info*/, ConfigFields& field) {
  field = parse_config_fields(value);
}

void parse(const Json& value, const SettingInfo& info, Recompute& field) {
  const std::string policy = as_word(value);
  if (value.is_string() && (policy.empty() || policy == "everything_saveable")) {
    field = Recompute::nothing;
  } else if (policy == "checkpoint_dots" || policy == "checkpoint_dots_with_no_batch_dims") {
    field = Recompute::between_matmuls;
  } else {
    bool whole_blocks = true;
    try {
      if (policy != "nothing_saveable") parse(value, info, whole_blocks);
    } catch (const InputError&) {
      reject("true, false, nothing_saveable, checkpoint_dots or everything_saveable");
    }
    field = whole_blocks ? Recompute::blocks : Recompute::between_matmuls;
  }
}

template <typename Value>
void parse(const Json& value, const SettingInfo& info, std::optional<Value>& field) {
  const std::string text = as_word(value);
  if (text == "auto" || text == "none") {
    field.reset();
  } else {
    parse(value, info, field.emplace());
  }
}

Json as_json(const Duration& value) { return fmt::format("{}s", value.seconds); }

template <ChoiceNames names>
Json as_json(const Choice<names>& value) {
  return value.name();
}

template <ChoiceNames names>
Json as_json(const Choices<names>& value) {
  return format_as(value);
}

Json as_json(const MeshSizes& sizes) { return mesh_to_json(sizes); }

Json as_json(const ByteSize& value) { return value.bytes; }

Json as_json(const ConfigFields& fields) { return fields.values.empty() ? Json() : fields.values; }

Json as_json(Recompute policy) {
  return policy == Recompute::nothing ? Json("everything_saveable")
                                      : Json(policy == Recompute::blocks);
}

Json as_json(const OptionsOfSources& sources) {
  Json all;
  for (const SourceOptions& options : sources) all.push_back(options.to_json());
  return all;
}

Json as_json(const PartitionRules& rules) {
  Json all;
  for (const PartitionRule& rule : rules) all.push_back(rule.to_json());
  return all;
}

template <typename Value>
Json as_json(const Value& value) {
  if constexpr (requires { value.has_value(); }) {
    return value ? as_json(*value) : Json();
  } else if constexpr (requires { value.empty(); }) {
    return value.empty() ? Json() : Json(value);
  } else {
    return value;
  }
}

template <typename Value>
const char* python_type_of() {
  if constexpr (requires(Value value) { value.has_value(); })
    return python_type_of<typename Value::value_type>();
  if (std::is_same_v<Value, bool>) return "bool";
  if (std::is_same_v<Value, int64_t>) return "int";
  if (std::is_same_v<Value, double>) return "float";
  if (std::is_same_v<Value, Recompute>) return "bool | str";
  if (std::is_same_v<Value, Duration> || std::is_same_v<Value, ByteSize>) return "str | float";
  if (std::is_same_v<Value, Names>) return "Text | Sequence[Text]";
  if (std::is_same_v<Value, Numbers>) return "str | Sequence[float]";
  if (std::is_same_v<Value, MeshSizes>) return "str | Sequence[int] | Mapping[str, int]";
  if (std::is_same_v<Value, Mapping>) return "str | Mapping[str, str]";
  if (std::is_same_v<Value, ConfigFields>) return "str | Mapping[str, Any]";
  if (std::is_same_v<Value, PartitionRules>) return "str | Sequence[Sequence[Any]]";
  if (std::is_same_v<Value, OptionsOfSources>)
    return "str | Mapping[str, Any] | Sequence[Mapping[str, Any]]";
  return "Text";
}

template <typename Value, typename Group>
SettingInfo declare(const char* key, Value Group::* field, SettingInfo info) {
  info.key = key;
  if constexpr (requires { Value::choices(); }) info.choices = Value::choices();
  info.python_type = python_type_of<Value>();
  info.is_switch = std::is_same_v<Value, bool> || std::is_same_v<Value, std::optional<bool>> ||
                   std::is_same_v<Value, std::optional<Recompute>>;
  info.is_list = std::is_same_v<Value, Names> || std::is_same_v<Value, Numbers> ||
                 std::is_same_v<Value, Mapping> || std::is_same_v<Value, ConfigFields>;
  info.assign = [field, limits = info](Settings& settings, const Json& value) {
    settings.*field = Group{}.*field;
    if (!value.is_null()) parse(value, limits, settings.*field);
  };
  info.get = [field](const Settings& settings) { return as_json(settings.*field); };
  return info;
}

}  // namespace

std::optional<double> number_of(std::string text) {
  std::erase(text, '_');
  double number = NAN;
  const char* end = text.data() + text.size();
  const bool is_valid =
      std::from_chars(text.data(), end, number).ptr == end && std::isfinite(number);
  return is_valid ? std::optional(number) : std::nullopt;
}

std::optional<bool> truth_of(std::string_view text) {
  const std::string word = lower_case(text);
  if (is_among(word, "true yes on 1")) return true;
  return is_among(word, "false no off 0") ? std::optional(false) : std::nullopt;
}

Json SettingInfo::respell(const Json& value) const {
  for (const auto& [meant, words] : spellings) {
    if (is_among(value.is_null() ? "null" : as_word(value), words)) return meant;
  }
  return value;
}

const std::vector<SettingInfo>& all_settings() {
  static const std::vector<SettingInfo> settings{
#define WEFT_GROUP(name)
#define WEFT_END_GROUP
#define WEFT_SETTING(type, key, fallback, ...) declare(#key, &Settings::key, {__VA_ARGS__}),
#include "weft/settings/declaration.inc"
#undef WEFT_GROUP
#undef WEFT_END_GROUP
#undef WEFT_SETTING
  };
  return settings;
}

const SettingInfo* find_setting(std::string_view name) {
  for (const SettingInfo& info : all_settings()) {
    if (info.key == name || std::ranges::count(info.aliases, name) > 0) return &info;
  }
  return nullptr;
}

}  // namespace weft
