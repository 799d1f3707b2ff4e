#include "import/foresight.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "eval/small_folds.h"
#include "language/blocks.h"
#include "ops/primitives/check.h"
#include "ops/primitives/dims.h"

namespace isomorph {
namespace {

/// The rank of the first input that lacks one, and the elements `first`, `first + step`... for each whose value is
/// needed. The other rank is that of the other inputs, and the length of a list of sizes.
struct Guess {
  std::size_t rank;
  std::int64_t first;
  std::int64_t step;
  std::size_t other_rank = rank;
};

/// The likeliest first.
std::vector<Guess> guesses_for(const ImportedModel& model) {
  constexpr std::array<Guess, 6> alike{{{2, 0, 1}, {4, 1, 1}, {3, -1, -1}, {1, 1, 0}, {5, 2, 1}, {0, 0, 0}}};
  std::vector<Guess> guesses(alike.begin(), alike.end());
  if (model.structural_inputs.size() == 1) return guesses;
  for (const Guess& other : alike) {
    for (const Guess& guess : alike) {
      if (guess.rank != other.rank) guesses.push_back({guess.rank, other.first, other.step, other.rank});
    }
  }
  return guesses;
}

std::vector<Dimension> guessed_shape(const Port& input, const Guess& guess) {
  std::vector<Dimension> shape = input.shape.value_or(std::vector<Dimension>());
  const auto is_open = [](const Dimension& size) { return size.index() == 1; };
  std::ranges::replace_if(shape, is_open, Dimension(static_cast<std::int64_t>(guess.other_rank)));
  return shape;
}

/// Empty if the input is too large to guess at.
Tensor guessed_value(const Port& input, const Guess& guess) {
  Extents shape;
  std::int64_t count = 1;
  for (const Dimension& size : input.shape.value_or(std::vector<Dimension>())) {
    shape.push_back(size.index() == 0 ? std::get<std::int64_t>(size) : 1);
    count *= std::min(shape.back(), Dims::limit + 1);
    if (count > Dims::limit || shape.back() > Dims::limit) return {};
  }
  std::vector<std::int64_t> elements;
  for (std::int64_t i = 0; i < count; ++i) elements.push_back(guess.first + (i * guess.step));
  return Tensor::of(DType::i64, shape, elements);
}

/// The blockers that a guess leads to; none at all if it cannot be followed to the end.
std::optional<std::vector<Blocker>> blockers_under(const Guess& guess, const ModelSource& source, ImportFacts facts,
                                                   ImportedModel model) {
  std::size_t rank = guess.rank;
  while (model.blockers.empty() && !model.structural_inputs.empty()) {
    const std::string known = encode(facts);
    for (const StructuralInput& need : model.structural_inputs) {
      const auto input = std::ranges::find(model.inputs, need.name, &Port::name);
      if (input == model.inputs.end()) continue;
      if (need.fact == StructuralInput::Fact::rank) {
        facts.shapes.try_emplace(need.name, std::exchange(rank, guess.other_rank), std::string());
      } else if (need.fact == StructuralInput::Fact::shape) {
        facts.shapes[need.name] = guessed_shape(*input, guess);
      } else if (const Tensor value = guessed_value(*input, guess)) {
        facts.constants.emplace(need.name, value);
      }
    }
    if (encode(facts) == known) return std::nullopt;
    try {
      model = import_quickly(source, facts);
    } catch (const Error& error) {
      if (error.diagnostic().code != ErrorCode::bad_option) throw;
      return std::nullopt;
    }
  }
  return model.blockers;
}

/// And not that of a wrong guess, which sizes show, or a count of pads or axes that suits another rank.
bool is_models_fault(const Blocker& blocker) {
  const ErrorCode code = blocker.problem.code;
  return code == ErrorCode::unsupported || code == ErrorCode::type_mismatch ||
         (code == ErrorCode::invalid_model && blocker.problem.cause.find("attribute \"") != std::string::npos);
}

}  // namespace

ImportedModel import_quickly(const ModelSource& source, const ImportFacts& facts) {
  {
    const SmallFoldsOnly sparing;
    ImportedModel model = try_import(source, facts);
    // Any other blocker may be for want of a constant.
    const auto is_mismatch = [](const Blocker& blocker) { return blocker.problem.code == ErrorCode::shape_mismatch; };
    if (std::ranges::all_of(model.blockers, is_mismatch)) return model;
  }
  return try_import(source, facts);
}

std::optional<ImportedModel> foresee_general(const ModelSource& source, ImportFacts facts, const ImportedModel& model) {
  const auto is_assumption = [](const Call& call) {
    const auto check = match<Check>(&call);
    return check && check->assumed;
  };
  if (facts.general || !model.module || !source.front_end().has_variants || !any_call(model.module, is_assumption))
    return std::nullopt;
  facts.general = true;
  return import_quickly(source, facts);
}

std::string warning_about_general(const Blocker& blocker) {
  return fmt::format(
      "the model runs only on sizes as the compiler assumes them (equal where they share a name or meet, and not "
      "empty), since for others {} is blocked: {}",
      blocker.problem.where, blocker.problem.cause);
}

std::vector<Blocker> blockers_behind_structure(const ModelSource& source, const ImportFacts& facts,
                                               const ImportedModel& model) {
  if (!model.blockers.empty() || model.structural_inputs.empty()) return {};
  std::optional<std::vector<Blocker>> common;
  for (const Guess& guess : guesses_for(model)) {
    const auto found = blockers_under(guess, source, facts, model);
    if (!found || !std::ranges::all_of(*found, is_models_fault)) continue;
    if (!common) common = found;
    std::erase_if(*common, [&](const Blocker& blocker) {
      return std::ranges::none_of(*found,
                                  [&](const Blocker& other) { return other.problem.where == blocker.problem.where; });
    });
    if (common->empty()) break;
  }
  return common.value_or(std::vector<Blocker>());
}

}  // namespace isomorph
