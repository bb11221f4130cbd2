#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/objective/rated_answers.h"
#include "weft/report/progress.h"
#include "weft/train/methods/built_examples.h"
#include "weft/train/methods/methods.h"
#include "weft/train/methods/preference_method.h"
#include "weft/train/methods/reference_model.h"

namespace weft::methods {
namespace {

bool is_rated_good(const Examples& examples, int64_t index) {
  return examples.fields(index).at("label");
}

/// KTO, as in TRL's KTOTrainer: each answer is rated good or bad on its own.
class Kto final : public PreferenceMethod {
 public:
  using PreferenceMethod::PreferenceMethod;

  void check_settings() const override {
    require_loss_among("kto apo_zero_unpaired");
    if (job().command == Command::train && estimates_kl() && settings().rows_per_step() == 1)
      reject(
          "a step has 1 row, and KTO compares each prompt with another row's answer.\nRaise "
          "--total_batch_size.");
    summarize_with_reference(fmt::format(
        "KTO, {}with beta {:g}", estimates_kl() ? "" : "apo_zero_unpaired ", positive_beta()));
    if (job().train.size() > 0) summarize_balance();
  }

  bool needs_starting_weights() const override { return true; }

  bool prepare(const Preparation& context) override {
    if (has_reference()) reference_.emplace(job(), context);
    return true;
  }

  std::unique_ptr<Objective> objective(Decoder& decoder, const Examples& examples,
                                       const RankShare& share) override {
    const PassOptions pass = pass_options_for(decoder);
    const auto is_good = [&examples](int64_t index) { return is_rated_good(examples, index); };
    const auto length_of = [&](int64_t index) { return examples.entry(index).length; };
    const int64_t good = std::ranges::count_if(share.rows, is_good);
    return std::make_unique<RatedAnswersLoss>(
        decoder, pass,
        RatedOptions{
            .beta = positive_beta(),
            .kl = reference_ && estimates_kl() ? estimate_kl(decoder, examples, share.rows) : 0,
            .good_weight = settings().desirable_weight,
            .bad_weight = settings().undesirable_weight,
            .is_good = is_good,
            .reference = reference_ ? reference_->log_probs(decoder, examples, share, pass)
                                    : TokenTable(share.rows, length_of, decoder.device()),
            .good = good,
            .bad = share.examples - good});
  }

 private:
  bool compares_with_reference() const override { return true; }
  bool estimates_kl() const { return settings().loss_type != "apo_zero_unpaired"; }

  /// The mean log-ratio of each prompt with the answer of the row before it, and at least 0.
  double estimate_kl(Decoder& decoder, const Examples& examples, const Rows& rows) {
    const int64_t limit = settings().truncation == true ? *settings().max_length
                                                        : decoder.architecture().context_length();
    BuiltExamples built;
    for (size_t index = 0; index < rows.size(); ++index) {
      const ExampleView own = examples[rows[index]];
      const ExampleView other = examples[rows[(index + rows.size() - 1) % rows.size()]];
      const size_t start = other.first_target();
      built.add(own.ids.first(own.first_target()),
                {other.ids.subspan(start), other.labels.subspan(start)}, limit);
    }
    const Examples mismatched = built.finish();
    const BatchLoader loader(job(), mismatched, decoder);
    const RankShare share = loader.distribute_rows(all_rows(mismatched));
    const PassOptions pass = pass_options_for(decoder);
    const Tensor own = target_log_probs(decoder, loader, mismatched, share, pass).values();
    const Tensor sum =
        own.sub(reference_->log_probs(decoder, mismatched, share, pass).values()).sum(at::kDouble);
    return std::max(0.0, decoder.mesh().stack(sum, token_axes).sum().item<double>() / rows.size());
  }

  /// The KTO paper recommends that the good answers weigh 1 to 4/3 times as much as the bad ones.
  /// The warning leaves some room around that.
  void summarize_balance() const {
    int64_t good = 0;
    for (int64_t index = 0; index < job().train.size(); ++index)
      good += is_rated_good(job().train, index) ? 1 : 0;
    const int64_t bad = job().train.size() - good;
    summarize("", fmt::format("{} and {}", counted(good, "good answer"), counted(bad, "bad one")));
    const double ratio = good * settings().desirable_weight / (bad * settings().undesirable_weight);
    if (good == 0 || bad == 0) {
      log::warn(
          "all answers have the same label, and KTO learns best from both kinds.\nTo imitate good "
          "answers, pass --objective sft.");
    } else if (ratio < 0.75 || ratio > 1.5) {
      log::warn(
          "the good answers weigh {:.2g} times as much as the bad ones. To balance them, pass "
          "--desirable_weight {:.3g}.",
          ratio, settings().undesirable_weight * bad / good);
    }
  }

  std::optional<ReferenceModel> reference_;
};

}  // namespace

std::unique_ptr<Method> kto(const Job& job) { return std::make_unique<Kto>(job); }

}  // namespace weft::methods
