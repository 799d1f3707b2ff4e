#include "driver/compilation.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "import/imported_model.h"
#include "ir/nodes.h"
#include "language/passes.h"
#include "support/bad_option.h"
#include "support/comma_list.h"
#include "support/interrupt.h"

namespace isomorph {
namespace {

/// The kinds and data types of the inputs and outputs.
std::string kinds_in_main(const Term& module) {
  const auto kind_of = [](Port port) {
    port.shape.reset();
    return to_string(info_of(port));
  };
  const ImportedModel model = model_of(module);
  return fmt::format("({}) -> ({})", comma_list(model.inputs, kind_of), comma_list(model.outputs, kind_of));
}

}  // namespace

void Compilation::begin(std::string_view stage) {
  check_interrupt();
  times();
  present_ = std::ranges::find(times_, stage, &PassTime::name) - times_.begin();
  if (present_ == times_.size()) times_.push_back({std::string(stage), 0});
  if (options_.progress) options_.progress(stage, 0, 0);
}

void Compilation::show(std::string_view stage, const Term& module) const {
  if (options_.after_pass) options_.after_pass(stage, module);
}

Term Compilation::run(const UserPass& pass, const Term& module) {
  begin(pass.name);
  const std::string before = kinds_in_main(module);
  const Term given = pass.run(module, options_);
  if (given.as<Module>() == nullptr) bad_option(fmt::format("the pass {} gave no module", pass.name), "return one");
  const Term normal = normalize(given);
  if (const std::string after = kinds_in_main(normal); after != before) {
    bad_option(fmt::format("the pass {} changed main from {} to {}", pass.name, before, after),
               "keep the inputs and outputs of main");
  }
  return normal;
}

std::vector<PassTime> Compilation::times() {
  const auto before = std::exchange(since_, std::chrono::steady_clock::now());
  if (!times_.empty()) times_[present_].seconds += std::chrono::duration<double>(since_ - before).count();
  return times_;
}

Compilation::~Compilation() {
  if (options_.progress) options_.progress("", 0, 0);
}

}  // namespace isomorph
