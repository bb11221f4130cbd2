#include "weft/optim/optimizer.h"

#include <deque>

#include "mesh/thread_mesh.h"
#include "weft/base/error.h"
#include "weft/kernels/device.h"
#include "weft/mesh/whole_rows.h"

namespace weft {
namespace {

constexpr std::array all_optimizers{OptimizerKind::adamw, OptimizerKind::adamw_8bit,
                                    OptimizerKind::muon, OptimizerKind::lion,
                                    OptimizerKind::adafactor};

/// One rank's pieces of some tensors, and their optimizer.
struct Learner {
  Learner(const Mesh& own_mesh, const std::vector<Layout>& layouts, DType type,
          const OptimizerOptions& options)
      : mesh(own_mesh) {
    for (const Layout& layout : layouts) {
      const StoredTensor tensor{std::to_string(weights.size()), Role::linear, layout.shape};
      weights.emplace_back(WeightSpec{tensor}, std::vector{layout}, mesh.place(),
                           WeightStorage{true, type});
      parameters.push_back(weights.back().parameters().front());
    }
    optimizer = make_optimizer(parameters, mesh, cpu_kernels(), options);
  }

  void set(Tensor Parameter::* field, const Tensors& wholes) const {
    for (size_t index = 0; index < wholes.size(); ++index) {
      const Parameter& own = parameters[index];
      const Tensor part = Piece{whole_box(own.stored.shape), wholes[index]}.within(own.box);
      if (part.defined()) (own.*field).copy_(part);
    }
  }

  void update(int64_t step, double rate, const Tensors& gradients, float loss = 0) const {
    set(&Parameter::gradient, gradients);
    const Tensor norm = mesh.stack(optimizer->sum_of_squares()).sum().sqrt();
    optimizer->update({step, step, rate}, norm, float_scalar(loss));
  }

  /// Copies of the whole weights and the whole state, on the first rank.
  Tensors everything() const {
    std::vector<Parameter> all = parameters;
    for (const auto& [kind, pieces] : optimizer->state()) {
      all.insert(all.end(), pieces.begin(), pieces.end());
    }
    Tensors wholes;
    for (const Parameter& piece : all) {
      const Tensor whole = collect(mesh, *piece.layout, whole_box(piece.stored.shape), piece.value,
                                   piece.value.scalar_type());
      if (mesh.is_first()) wholes.push_back(whole.clone());
    }
    return wholes;
  }

  Mesh mesh;
  std::deque<Weight> weights;
  std::vector<Parameter> parameters;
  std::unique_ptr<Optimizer> optimizer;
};

/// Two matrices and a vector, cut at random along all their dimensions.
std::vector<Layout> draw_layouts(Draw& draw) {
  std::vector<Layout> layouts;
  for (const size_t dims : {2, 1, 2}) {
    Layout& layout = layouts.emplace_back(Layout{Shape(dims), Splits(dims)});
    for (int64_t& size : layout.shape) size = draw.one_of({1, 2, 7, 50});
    // Large enough for 8 bits, with blocks that shards divide or do not.
    if (layouts.size() == 3) layout.shape = {draw.one_of({9, 20}), draw.one_of({512, 700})};
    for (const Axis axis : all_axes) {
      if (draw.between(0, 2) > 0) layout.splits[draw.between(0, dims - 1)].push_back(axis);
    }
  }
  return layouts;
}

Tensors draw_wholes(Draw& draw, const std::vector<Layout>& layouts, double deviation) {
  Tensors wholes;
  for (const Layout& layout : layouts) {
    wholes.push_back(draw.normal(layout.shape, at::kFloat, deviation));
  }
  return wholes;
}

TEST(Optimizer, GivesTheSameWeightsAndStateHoweverTheTensorsAreCut) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    Draw draw(seed);
    const MeshShape shape = draw_mesh(draw);
    const std::vector<Layout> layouts = draw_layouts(draw);
    const DType type = seed % 2 == 0 ? at::kFloat : at::kBFloat16;
    const OptimizerOptions options{.kind = all_optimizers[seed % 5], .weight_decay = 0.3};
    const Tensors start = draw_wholes(draw, layouts, 1);
    // The last is clipped, and still so much larger that Adafactor cuts its own update.
    const std::vector<Tensors> gradients{draw_wholes(draw, layouts, 1e-3),
                                         draw_wholes(draw, layouts, 1e-4),
                                         draw_wholes(draw, layouts, 5)};
    const auto train = [&](const Mesh& mesh) {
      const Learner learner(mesh, layouts, type, options);
      learner.set(&Parameter::value, start);
      for (int step = 1; step <= 3; ++step) learner.update(step, 0.1, gradients[step - 1]);
      return learner.everything();
    };
    Tensors found;
    on_every_rank(shape, [&](const Mesh& mesh) {
      const Tensors all = train(mesh);
      if (mesh.is_first()) found = all;
    });
    const Tensors expected = train({});
    ASSERT_EQ(found.size(), expected.size());
    for (size_t index = 0; index < found.size(); ++index) {
      EXPECT_TRUE(found[index].scalar_type() == at::kByte || agrees(found[index], expected[index]));
      if (found[index].scalar_type() == at::kFloat) continue;
      EXPECT_LE(found[index].ne(expected[index]).sum().item<int64_t>(), 1);
    }
  }
}

TEST(Optimizer, UpdatesAndDecaysATensorOfThreeDimensionsAsItDoesAMatrix) {
  Draw draw(3);
  const Tensor start = draw.normal({5, 3, 4}, at::kFloat, 1);
  const Tensor gradient = draw.normal({5, 3, 4}, at::kFloat, 1);
  for (const OptimizerKind kind : {OptimizerKind::adamw, OptimizerKind::lion}) {
    const auto train = [&](const Mesh& mesh, const Layout& layout) {
      const Learner learner(mesh, {layout}, at::kFloat, {.kind = kind, .weight_decay = 0.3});
      learner.set(&Parameter::value, {start.view(layout.shape)});
      for (int step = 1; step <= 2; ++step)
        learner.update(step, 0.1, {gradient.view(layout.shape)});
      return learner.everything();
    };
    Tensors found;
    on_every_rank(MeshShape({2, 2, 1, 1}), [&](const Mesh& mesh) {
      const Tensors all = train(mesh, {{5, 3, 4}, {{}, {Axis::fsdp}, {}}});
      if (mesh.is_first()) found = all;
    });
    const Tensors expected = train({}, {{15, 4}});
    ASSERT_EQ(found.size(), expected.size());
    for (size_t index = 0; index < found.size(); ++index) {
      EXPECT_TRUE(agrees(found[index].view({15, 4}), expected[index]));
    }
  }
}

TEST(Optimizer, AdafactorRefusesATensorOfThreeDimensions) {
  EXPECT_THROW(Learner({}, {{{5, 3, 4}}}, at::kFloat, {.kind = OptimizerKind::adafactor}),
               InputError);
}

TEST(Optimizer, ChangesNothingWhereTheLossOrAGradientIsNotFinite) {
  const Mesh alone;
  for (const OptimizerKind kind : all_optimizers) {
    for (const DType type : {at::kFloat, at::kBFloat16}) {
      Draw draw(1);
      const std::vector<Layout> layouts{{{15, 300}}, {{19}}};
      const Learner learner(alone, layouts, type, {.kind = kind, .weight_decay = 0.3});
      learner.set(&Parameter::value, draw_wholes(draw, layouts, 1));
      learner.update(1, 0.1, draw_wholes(draw, layouts, 1));
      const Tensors before = learner.everything();
      const Tensors gradients = draw_wholes(draw, layouts, 1);
      learner.update(2, 0.1, gradients, NAN);
      gradients[0][2][3].fill_(INFINITY);
      learner.update(2, 0.1, gradients);
      const Tensors after = learner.everything();
      for (size_t index = 0; index < before.size(); ++index) {
        EXPECT_TRUE(after[index].equal(before[index]));
      }
      EXPECT_FALSE(learner.parameters[0].gradient.any().item<bool>());
    }
  }
}

// Each rule moves by the rate here, which is a twentieth of what rounding to the nearest would
// keep.
TEST(Optimizer, Bfloat16SwallowsNoUpdate) {
  const Mesh alone;
  for (const OptimizerKind kind : all_optimizers) {
    if (kind == OptimizerKind::muon) continue;  // Its rule moves by less.
    const Tensor ones = float_scalar(1).new_ones({100, 100});
    const Learner learner(alone, {{{100, 100}}}, at::kBFloat16, {.kind = kind, .max_grad_norm = 0});
    learner.set(&Parameter::value, {ones});
    for (int step = 1; step <= 100; ++step) learner.update(step, 1e-4, {ones});
    ASSERT_EQ(learner.parameters[0].value.scalar_type(), at::kBFloat16);
    const Tensor weights = learner.parameters[0].value.to(at::kDouble);
    EXPECT_NEAR(weights.mean().item<double>(), 0.99, 2e-4);
    // A hundred independent chances of a step of 2⁻⁸, in each row and in each column.
    const double odds = 1e-4 * 256;
    const double deviation = std::sqrt(100 * odds * (1 - odds)) / 256;
    EXPECT_NEAR(weights.std().item<double>(), deviation, 0.05 * deviation);
    for (const int64_t dim : {0, 1}) {
      EXPECT_NEAR(weights.mean(dim).std().item<double>(), deviation / 10, 0.03 * deviation);
    }
  }
}

// Rounded to the nearest, a variance that shrinks by a thousandth would never shrink.
TEST(Optimizer, Bfloat16MomentsDecay) {
  const Mesh alone;
  const Tensor ones = float_scalar(1).new_ones({50, 100});
  const Learner learner(alone, {{{50, 100}}}, at::kBFloat16, {.max_grad_norm = 0});
  learner.set(&Parameter::value, {ones});
  const Tensor variance = learner.optimizer->state().at("exp_avg_sq").front().value.fill_(1);
  for (int step = 1; step <= 200; ++step) learner.update(step, 0, {});
  EXPECT_NEAR(variance.to(at::kDouble).mean().item<double>(), std::pow(0.999, 200), 1e-3);
}

struct SilentLink final : Communicator {
  Pending<void> exchange(const Messages& /*outgoing*/, const Messages& incoming) override {
    for (const Message& message : incoming) message.tensor.zero_();
    ++collectives;
    return [] {};
  }

  int collectives = 0;
};

TEST(Optimizer, AdafactorTakesFiveCollectivesWhateverTheNumberOfTensors) {
  SilentLink communicator;
  const Mesh mesh({MeshShape({1, 2, 1, 1})}, &communicator, &communicator);
  const Learner learner(mesh, std::vector<Layout>(50, {{4, 6}, {{}, {Axis::fsdp}}}), at::kFloat,
                        {.kind = OptimizerKind::adafactor});
  learner.update(1, 0.1, {});
  EXPECT_EQ(communicator.collectives, 5);
}

TEST(Weight, HasAGradientUnlessAllItsPartsAreFrozen) {
  const WeightSpec spec{{"q", Role::linear, {4, 6}}, {"k", Role::linear, {2, 6}}};
  const std::vector<Layout> layouts{{{4, 6}}, {{2, 6}}};
  Weight partly(spec, layouts, {}, {.trains = true, .frozen = {"q"}});
  Weight wholly(spec, layouts, {}, {.trains = true, .frozen = {"q", "k"}});
  for (Weight* weight : {&partly, &wholly}) weight->open_gradient({});
  EXPECT_EQ(partly.gradient().numel(), 36);
  EXPECT_FALSE(partly.parameters()[0].gradient.defined());
  EXPECT_TRUE(partly.parameters()[1].gradient.defined());
  EXPECT_TRUE(wholly.is_frozen());
  EXPECT_FALSE(wholly.gradient().defined());
}

}  // namespace
}  // namespace weft
