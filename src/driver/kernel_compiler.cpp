#include "driver/kernel_compiler.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <numeric>

#include "cache/kernel_cache.h"
#include "codegen/back_end.h"
#include "codegen/link.h"
#include "codegen/print.h"
#include "os/cpus.h"
#include "os/fork_safe.h"
#include "os/library.h"
#include "os/mapped_file.h"
#include "os/pages.h"
#include "runtime/thread_pool.h"
#include "support/interrupt.h"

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

/// Calls `compile` for each position, on at most `threads` threads, the calling one among them. Each call has a
/// ForkBarrier, so a child never finds LLVM's locks held.
void share_out(std::span<const std::size_t> positions, int threads, const std::function<void(std::size_t)>& compile,
               const Progress& progress) {
  std::atomic<std::size_t> next{0};
  const auto take_turn = [&] {
    const ForkBarrier barrier;  // Before the turn is taken, so that a child finds each either done or not begun.
    const std::size_t turn = next++;
    if (turn < positions.size()) compile(positions[turn]);
  };
  const std::thread::id caller = std::this_thread::get_id();
  const CpuSet cpus = cpus_for_team(threads);
  const auto take_turns = [&] {
    const bool is_caller = std::this_thread::get_id() == caller;
    if (!is_caller) confine_this_thread(cpus);
    try {
      for (std::size_t turn = next; turn < positions.size(); turn = next) {
        if (is_caller) check_interrupt();
        if (is_caller && progress) progress("generate-code", static_cast<std::int64_t>(turn), std::ssize(positions));
        take_turn();
      }
    } catch (...) {
      next = positions.size();
      throw;
    }
  };

  // A signal handler may fork during `check_interrupt`. The child then has no helpers to wait for.
  using Helpers = std::vector<std::future<void>>;
  const auto are_here = [generation = process_generation()] { return process_generation() == generation; };
  const auto dismiss = [&](Helpers* team) {
    if (are_here()) delete team;
  };
  const std::size_t count = std::min<std::size_t>(threads, positions.size()) - 1;
  const std::unique_ptr<Helpers, decltype(dismiss)> helpers(new Helpers(count), dismiss);
  for (auto& helper : *helpers) helper = std::async(take_turns);
  take_turns();
  if (!are_here()) return;
  for (auto& helper : *helpers) helper.get();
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
