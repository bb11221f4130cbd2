#include "weft/chat/built_in_templates.h"

#include <algorithm>

#include <fmt/format.h>

namespace weft {
namespace {

constexpr const char* chatml_source = R"jinja({% if tools %}
<|im_start|>system
You may call these tools. Write each call as JSON between <tool_call> and </tool_call>.
<tools>
{% for tool in tools %}
{{ tool | tojson }}
{% endfor %}
</tools><|im_end|>
{% endif %}
{% for message in messages %}
  {% if message.content and message.content is not string %}
    {{- raise_exception('ChatML needs the content of each message to be a string.') }}
  {% endif %}
  {{- '<|im_start|>' + message.role + '\n' }}
  {%- if message.content is string %}{{ message.content }}{% endif %}
  {% for call in message.tool_calls or [] %}
    {% set function = call.function or call %}
    {% set arguments = function.arguments or {} %}
    {% if message.content or not loop.first %}{{ '\n' }}{% endif %}
    {{- '<tool_call>\n{"name": ' + function.name | tojson + ', "arguments": ' }}
    {{- arguments if arguments is string else arguments | tojson }}
    {{- '}\n</tool_call>' }}
  {%- endfor %}
  {{- '<|im_end|>' }}
{% endfor %}
{% if add_generation_prompt %}
<|im_start|>assistant
{% endif %}
)jinja";

/// A format of plain turns. Each member is a Jinja expression, in which `text` is the message's.
struct TurnFormat {
  std::string_view system;
  std::string_view user;
  std::string_view before_answer;
  std::string_view answer;
};

std::string source_of(const TurnFormat& format) {
  return fmt::format(R"jinja({{% for message in messages %}}
  {{% set text = message.content or '' %}}
  {{% if message.role == 'system' %}}
    {{{{- {0} -}}}}
  {{% elif message.role == 'user' %}}
    {{{{- {1} -}}}}
  {{% elif message.role == 'assistant' %}}
    {{{{- {2} + {3} -}}}}
  {{% else %}}
    {{{{- raise_exception('This format has only system, user and assistant turns.') }}}}
  {{% endif %}}
{{% endfor %}}
{{% if add_generation_prompt %}}
  {{{{- {2} -}}}}
{{% endif %}}
)jinja",
                     format.system, format.user, format.before_answer, format.answer);
}

std::vector<BuiltInTemplate> built_in_templates() {
  // clang-format off
  return {
      {"chatml", chatml_source, {"<|im_start|>", "<|im_end|>"}},
      {"llama3",
       source_of({R"('<|start_header_id|>system<|end_header_id|>\n\n' + text | trim + '<|eot_id|>')",
                  R"('<|start_header_id|>user<|end_header_id|>\n\n' + text | trim + '<|eot_id|>')",
                  R"('<|start_header_id|>assistant<|end_header_id|>\n\n')",
                  R"(text | trim + '<|eot_id|>')"}),
       {"<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"}},
      // A system message opens the user's turn.
      {"gemma",
       source_of({R"('<start_of_turn>user\n' + text + '\n\n')",
                  R"(('' if not loop.first and messages[loop.index0 - 1].role == 'system' )"
                  R"(else '<start_of_turn>user\n') + text | trim + '<end_of_turn>\n')",
                  R"('<start_of_turn>model\n')",
                  R"(text | trim + '<end_of_turn>\n')"}),
       {"<start_of_turn>", "<end_of_turn>"}},
      {"phi3",
       source_of({R"('<|system|>\n' + text + '<|end|>\n')",
                  R"('<|user|>\n' + text + '<|end|>\n')",
                  R"('<|assistant|>\n')",
                  R"(text + '<|end|>\n')"}),
       {"<|system|>", "<|user|>", "<|assistant|>", "<|end|>"}},
      {"alpaca",
       source_of({R"(text + '\n\n')",
                  R"('### Instruction:\n' + text + '\n\n')",
                  R"('### Response:\n')",
                  R"(text + eos_token + '\n\n')"}),
       {}},
  };
  // clang-format on
}

}  // namespace

const BuiltInTemplate* find_built_in_template(std::string_view name) {
  static const std::vector<BuiltInTemplate> all = built_in_templates();
  const auto found = std::ranges::find(all, name, &BuiltInTemplate::name);
  return found != all.end() ? &*found : nullptr;
}

}  // namespace weft
