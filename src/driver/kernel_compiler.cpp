#include "driver/kernel_compiler.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <optional>

#include "cache/kernel_cache.h"
#include "codegen/back_end.h"
#include "codegen/link.h"
#include "codegen/print.h"
#include "driver/share_out.h"
#include "ir/structural.h"
#include "os/fork_safe.h"
#include "os/library.h"
#include "os/mapped_file.h"
#include "os/pages.h"
#include "runtime/thread_pool.h"
#include "support/error.h"

namespace isomorph {
namespace {

struct LoadedBackEnd {
  const BackEnd* entries;
  std::string digest;  ///< Of its file.
};

/// LLVM aborts when memory runs out, so each use of it first makes sure of enough.
const LoadedBackEnd& back_end() {
  constexpr std::size_t memory_to_load = 256 << 20;
  static const LoadedBackEnd loaded = [] {
    expect_spare_memory(memory_to_load);
    const auto [entries, file] = load_symbol(back_end_file, back_end_symbol, "the code generator");
    return LoadedBackEnd{static_cast<const BackEnd*>(entries), digest_of_pieces(MappedFile::open(file)->bytes()).hex()};
  }();
  return loaded;
}

}  // namespace

CompiledKernels compile_kernels(std::span<const Kernel> kernels, const Cpu& cpu, const CompileOptions& options) {
  if (kernels.empty()) return {.needs = {cpu.triple}};
  const std::string setting = fmt::format("{} {}", back_end().digest, Target{.cpu = cpu}.describe());
  std::vector<std::string> symbols(kernels.size());
  std::vector<std::string> objects(kernels.size());
  const auto compile = [&](std::size_t position) {
    const std::string encoding = encode(kernels[position]);
    symbols[position] = "kernel_" + hex_digest(encoding);
    const std::string text = print_llvm_ir(kernels[position], cpu, symbols[position]);
    // The digest of the text stands for the printer's version.
    const auto key =
        StructuralKey::of_encoding(fmt::format("{} {}\n{}\n", setting, hex_digest(text), encoding.size()) + encoding);
    const auto cached = options.cache ? find_object(key, options.audience) : std::nullopt;
    if (!cached) expect_spare_memory((64 << 20) + 4096 * kernels[position].code.size());
    objects[position] = cached ? *cached : back_end().entries->compile(text, cpu);
    if (options.cache && !cached) store_object(key, options.audience, objects[position]);
  };

  // The longest go first, so that all threads finish together.
  std::vector<std::size_t> order(kernels.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](std::size_t position) { return kernels[position].code.size(); });
  const int threads = std::min(std::max(options.threads, default_threads()), usable_threads());
  share_out(order, threads, compile, options.progress);
  std::string machine_code = link_objects(objects);
  expect_spare_memory(8 << 20);
  const ForkBarrier barrier;
  return {std::move(machine_code), std::move(symbols), back_end().entries->needs(objects, cpu)};
}

}  // namespace isomorph
