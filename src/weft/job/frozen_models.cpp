#include "weft/job/frozen_models.h"

#include "weft/base/format.h"
#include "weft/job/model_record.h"
#include "weft/model/wrapped_config.h"

namespace weft {
namespace {

/// Compares the tokens of a sample text, since different tokenizer files may give the same tokens.
bool tokenize_alike(const ModelText& first, const ModelText& second) {
  if (!first.has_tokenizer() || !second.has_tokenizer()) return true;
  constexpr std::string_view sample = "The quick brown fox, 1234 é 日本語:\n  return x;";
  return first.tokenizer().encode_ids(sample, false) ==
         second.tokenizer().encode_ids(sample, false);
}

/// A teacher's probability of every id is compared with the student's, so each must mean the same.
void require_same_tokens(const ModelText& teacher, const ModelText& student) {
  if (!teacher.has_tokenizer() || !student.has_tokenizer()) return;
  const int64_t common = std::min(teacher.tokenizer().size(), student.tokenizer().size());
  for (TokenId id = 0; id < common; ++id) {
    const std::string own = teacher.tokenizer().decode({&id, 1});
    if (const std::string other = student.tokenizer().decode({&id, 1}); own != other)
      reject("its token {} is {}, and the model's is {}.", id, excerpt(own), excerpt(other));
  }
}

void check_reference(const ModelInput& reference, const ModelInput& model,
                     const Settings& settings) {
  const bool is_teacher = !settings.teacher_model.empty();
  const Architecture& shape = reference.architecture();
  if (shape.is_classifier()) reject("it is a classifier.");
  if (!tokenize_alike(reference.text(), model.text())) reject("its tokenizer is not the model's.");
  if (is_teacher) require_same_tokens(reference.text(), model.text());
  int64_t needed = model.architecture().vocabulary;
  if (is_teacher && model.text().has_tokenizer())
    needed = std::min(needed, model.text().tokenizer().size());
  if (shape.vocabulary < needed)
    reject("it has {}, and the model {}.", counted(shape.vocabulary, "token"),
           format_count(needed));
  if (shape.has_learned_positions() && shape.positions < settings.max_length)
    reject("it has learned only {}. Lower --max_length.", counted(shape.positions, "position"));
  if (shape.has_learned_positions() && shape.positions < model.architecture().context_length() &&
      (settings.trains_on_samples() || settings.keeps_reference())) {
    reject("it has learned only {}, and the model's texts may be longer.",
           counted(shape.positions, "position"));
  }
}

}  // namespace

std::optional<ModelInput> open_reference(const Settings& settings, const ModelInput& model) {
  const bool is_teacher = !settings.teacher_model.empty();
  Settings own;
  own.model = is_teacher ? settings.teacher_model : settings.ref_model;
  if (own.model.empty()) return std::nullopt;
  own.model_revision = settings.teacher_model_revision;
  if (!is_teacher) {
    own.add_tokens = settings.add_tokens;
    own.add_special_tokens = settings.add_special_tokens;
  }
  own.max_length = settings.max_length;
  own.seed = settings.seed;
  // If the reference is the model that the earlier run started from, open it as that run did.
  const auto run = is_teacher ? std::nullopt : recorded_run(settings.model);
  bool may_be_drawn = false;
  if (const Settings earlier = run ? recorded_settings(settings.model, *run) : Settings();
      earlier.model == own.model) {
    own = earlier;
    own.tools.clear();
    may_be_drawn = true;
    if (!run->model.commit.empty()) own.model_revision = run->model.commit;
  }
  try {
    ModelInput reference(own, Command::eval);
    if (!reference.source().has_weights() && !may_be_drawn) reject("it has no weights.");
    check_reference(reference, model, settings);
    return reference;
  } catch (const InputError& error) {
    reject("the {} {} cannot be used: {}\nPass --{} to use another.",
           is_teacher ? "teacher" : "reference", own.model, error.what(),
           is_teacher ? "teacher_model" : "ref_model");
  }
}

ModelFiles reference_files(const ModelInput& reference, const Settings& settings,
                           const ModelInput& model) {
  ModelFiles files = reference.files();
  if (!settings.teacher_model.empty()) {
    files.trained_vocabulary = reference.architecture().vocabulary;
    files.config =
        with_text_fields(files.config, {{"vocab_size", model.architecture().vocabulary}});
  }
  return files;
}

bool names_reward_model(const std::string& spec) {
  std::error_code absent;
  return std::filesystem::is_directory(spec, absent) ||
         (spec.find('/') != std::string::npos && spec.find(':') == std::string::npos &&
          !spec.ends_with(".py"));
}

ModelInput open_reward_model(const std::string& spec) {
  Settings own;
  try {
    own.model = checked_newest_weights_in(expand_home(spec));
    ModelInput model(own, Command::eval);
    const int64_t outputs = model.architecture().classes;
    if (outputs != 1)
      reject("it is {}.", outputs == 0 ? "a language model" : "a classifier with several classes");
    if (!model.source().has_weights()) reject("it has no weights.");
    model.text().tokenizer();
    return model;
  } catch (const InputError& error) {
    reject("the reward model {} cannot be used: {}\n`weft train --objective reward` makes one.",
           spec, error.what());
  }
}

Settings frozen_settings(Settings settings, const ModelFiles& files, bool is_reference) {
  if (!is_reference) settings.load_in_4bit.reset();
  if (files.was_trained_over_nf4) settings.load_in_4bit = settings.load_in_4bit.value_or(true);
  return settings;
}

std::vector<FrozenModel> frozen_models(const Settings& settings, const ModelInput& model) {
  using enum FrozenModel::Use;
  std::vector<FrozenModel> all;
  const auto add = [&](FrozenModel::Use use, const ModelFiles& files) {
    all.push_back({use, files.architecture(),
                   frozen_settings(settings, files, use == ref_model).load_in_4bit});
  };
  const bool has_teacher = !settings.teacher_model.empty();
  if (has_teacher || settings.keeps_reference()) {
    if (const std::optional<ModelInput> other = open_reference(settings, model))
      add(has_teacher ? teacher : ref_model, reference_files(*other, settings, model));
  }
  for (const std::string& spec : settings.reward_funcs) {
    if (names_reward_model(spec)) add(reward, open_reward_model(spec).files());
  }
  return all;
}

}  // namespace weft
