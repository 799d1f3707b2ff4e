#include "driver/spill.h"

#include <map>

#include "ir/nodes.h"
#include "ir/traverse.h"
#include "language/blocks.h"
#include "os/mapped_file.h"
#include "os/pages.h"

namespace isomorph {
namespace {

constexpr std::int64_t least_total = std::int64_t{1} << 30;
constexpr std::size_t least_tensor = 1 << 20;

/// Where each weight goes in the file, by its bytes' address and count.
using Offsets = std::map<std::pair<const std::byte*, std::size_t>, std::int64_t>;

/// Empty unless `term` is a large constant that is not in a file.
Offsets::key_type weight_in(const Term& term) {
  const auto* constant = term.as<Constant>();
  if (constant == nullptr || constant->tensor.dtype() == DType::string) return {};
  const auto bytes = constant->tensor.bytes();
  if (bytes.size() < least_tensor || MappedFile::holds(bytes)) return {};
  return {bytes.data(), bytes.size()};
}

std::shared_ptr<const MappedFile> write_weights(const Offsets& offsets) {
  const ScratchFile file;
  bool written = true;
  for (auto [weight, offset] : offsets) {
    for_each_piece({weight.first, weight.second}, [&, offset = offset](std::span<const std::byte> piece) mutable {
      written = written && file.write(offset, piece);
      offset += std::ssize(piece);
    });
  }
  return written ? file.map() : nullptr;
}

}  // namespace

Term spill_weights(const Term& module) {
  Offsets offsets;
  std::int64_t total = 0;
  for_each_constant(module, [&](const Term& term) {
    const auto weight = weight_in(term);
    if (weight.first != nullptr && offsets.emplace(weight, total).second) total += round_up(weight.second, 64);
  });
  const auto file = total >= least_total ? write_weights(offsets) : nullptr;
  if (!file) return module;
  return map_terms(module, [&](const Term& term) -> Term {
    const auto offset = offsets.find(weight_in(term));
    if (offset == offsets.end()) return term;
    const Tensor& tensor = term.as<Constant>()->tensor;
    return Constant{Tensor::borrow(tensor.dtype(), tensor.shape(), &file->bytes()[offset->second], file)};
  });
}

}  // namespace isomorph
