#include "runtime/saved_model.h"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>

#include "os/fork_safe.h"
#include "runtime/description.h"
#include "runtime/executable_file.h"
#include "runtime/host.h"
#include "runtime/malformed.h"
#include "support/error.h"

namespace isomorph {
namespace {

class SavedModel final : public Engine {
 public:
  SavedModel(std::vector<Executable> executables, int threads)
      : executables_(std::move(executables)), threads_(threads) {
    const Executable& best = *std::ranges::max_element(
        executables_, {}, [](const Executable& each) { return fitness_for_host(each.cpu, each.target); });
    require_host(best.cpu);
    for (const Executable& executable : executables_) {
      if (executable.target != best.target) continue;
      for (const std::string& name : executable.program.builtins) {
        if (find_builtin(name) != nullptr) continue;
        refuse_file(fmt::format("the file uses the routine {}, which this release lacks", name), newer_release_remedy);
      }
      if (&executable != &best) general_executable_ = &executable;
    }
    first_ = std::make_unique<VirtualMachine>(best, threads);
  }

  const Signature& signature() const override { return first_->executable().signature; }

  std::vector<Object> run(std::span<const Feed> given, const CallOptions& options) const override {
    const RandomStreams::Call call(random_streams);
    const Feeds feeds(given, signature());
    for (const ValueInfo& weight : signature().overridable) {
      if (feeds.find(weight.name) == nullptr) continue;
      fail({.code = ErrorCode::bad_input,
            .cause = fmt::format("the weight \"{}\" was fixed when the model was saved", weight.name),
            .remedy = "to make it an input, compile the model with its shape in shapes (or --shape)"});
    }
    const std::vector<Object> arguments = feeds.arguments_for(signature().inputs);
    refuse_if_malformed(first_->executable(), arguments);
    return retrying_in_general([&] { return outputs_of(first_->call("main", arguments, options)); },
                               [&] {
                                 refuse_if_general_is_blocked(first_->executable());
                                 if (general_executable_ == nullptr) throw;
                                 return outputs_of(general().call("main", arguments, options));
                               });
  }

  const VirtualMachine& machine() const override { return *first_; }
  std::string as_text() const override { return to_string(first_->executable()); }
  int threads() const override { return threads_; }
  std::vector<Executable> executables() const override { return executables_; }

  void trim() const override {
    first_->trim();
    if (const VirtualMachine* machine = loaded_general()) machine->trim();
  }

 private:
  const VirtualMachine* loaded_general() const {
    const std::scoped_lock lock(fork_safe_mutex<SavedModel>());
    return general_.get();
  }

  /// Few models ever need it, so its code is loaded late.
  const VirtualMachine& general() const {
    if (const VirtualMachine* machine = loaded_general()) return *machine;
    auto made = std::make_unique<VirtualMachine>(*general_executable_, threads_);
    const std::scoped_lock lock(fork_safe_mutex<SavedModel>());
    if (!general_) general_ = std::move(made);
    return *general_;
  }

  std::vector<Executable> executables_;
  int threads_;
  std::unique_ptr<VirtualMachine> first_;
  const Executable* general_executable_ = nullptr;
  mutable std::unique_ptr<VirtualMachine> general_;
};

}  // namespace

std::shared_ptr<const Engine> load_model(const std::string& path, int threads, bool share) {
  threads = settled_threads(threads);
  try {
    const File file(path);
    return std::make_shared<SavedModel>(share || file.is_on_read_only_file_system()
                                            ? read_executables(std::make_shared<const MappedFile>(file), threads)
                                            : read_executables(file, threads),
                                        threads);
  } catch (const Error& error) {
    throw error.at(path);
  }
}

std::shared_ptr<const Engine> load_model(std::span<const std::byte> bytes, int threads) {
  threads = settled_threads(threads);
  return std::make_shared<SavedModel>(read_executables(bytes, threads), threads);
}

}  // namespace isomorph
