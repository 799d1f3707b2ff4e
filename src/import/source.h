#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "import/audience.h"
#include "ir/term.h"
#include "support/error.h"

namespace isomorph {

struct FrontEnd;

/// A file of external data, or why it cannot be had.
struct ExternalFile {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
  std::string path;
  std::optional<Diagnostic> problem;
};

/// What a front end reads. Weights borrow the bytes, and so keep `owner` alive.
struct SourceContent {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
  std::string path;                              ///< For messages; empty for a model in memory.
  std::map<std::string, ExternalFile> external;  ///< By the location that the model gives.
  Term module;                                   ///< In place of the bytes.
};

/// A model's bytes with its external data, opened once: no path is looked up again, and whatever is read later is what
/// the digest stands for. A handle that may be copied, and used from several threads at once.
class ModelSource {
 public:
  ModelSource() = default;
  /// An Error if the file cannot be read. Whatever else is wrong is left for the importer to say.
  static ModelSource open(const std::string& path);
  /// `external` has the content of each file of external data, by the location that the model gives.
  static ModelSource in_memory(std::string bytes, std::map<std::string, std::string> external = {});
  static ModelSource of_module(const Term& module);

  /// Empty for a model in memory.
  const std::string& path() const;
  /// Whether it is a .iso file.
  bool is_compiled() const;
  /// The one for its content. An Error for a .iso file.
  const FrontEnd& front_end() const;
  Readers readers() const;
  std::string digest() const;

  /// Bytes that nothing can change, so a copy of the files. An Error if they have been written over, and no earlier
  /// copy is left.
  SourceContent read() const;
  /// Cheaper than `read`, but its tensors may lack their elements.
  SourceContent read_skeleton() const;
  /// An Error if the files have been written over, unless it is `kept`.
  void expect_unchanged() const;

  /// The same source, holding a copy of the files. While it lasts, reading either cannot fail.
  ModelSource kept() const;
  /// The same source, without the memory that makes `read_skeleton` cheap.
  ModelSource lean() const;

 private:
  struct Files;

  void recognise(std::size_t size, const std::function<std::span<const std::byte>()>& next_piece);

  std::shared_ptr<const Files> files_;  ///< Null for a model in memory.
  std::shared_ptr<const SourceContent> content_;
  std::shared_ptr<const std::string> skeleton_;
  const FrontEnd* front_end_ = nullptr;
};

}  // namespace isomorph
