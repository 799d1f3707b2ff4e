#pragma once

#include <map>
#include <memory>
#include <string>

#include "import/audience.h"

namespace isomorph {

struct OnnxSource;

/// A model's bytes with its external data, opened once: no path is looked up again, and whatever is read later is what
/// the digest stands for. A handle that may be copied, and used from several threads at once.
class ModelSource {
 public:
  ModelSource() = default;
  /// An Error if the file cannot be read. Whatever else is wrong is left for the importer to say.
  static ModelSource open(const std::string& path);
  /// `external` has the content of each file of external data, by the location that the model gives.
  static ModelSource in_memory(std::string bytes, std::map<std::string, std::string> external = {});

  /// Empty for a model in memory.
  const std::string& path() const;
  /// Whether it is a .iso file, and so no ONNX model.
  bool is_compiled() const;
  Readers readers() const;
  std::string digest() const;

  /// Bytes that nothing can change, so a copy of the files. An Error if they have been written over, and no earlier
  /// copy is left.
  OnnxSource read() const;
  /// Cheaper than `read`, but its tensors may lack their elements.
  OnnxSource read_skeleton() const;
  /// An Error if the files have been written over, unless it is `kept`.
  void expect_unchanged() const;

  /// The same source, holding a copy of the files. While it lasts, reading either cannot fail.
  ModelSource kept() const;
  /// The same source, without the memory that makes `read_skeleton` cheap.
  ModelSource lean() const;

 private:
  struct Files;

  std::shared_ptr<const Files> files_;  ///< Null for a model in memory.
  std::shared_ptr<const OnnxSource> content_;
  std::shared_ptr<const std::string> skeleton_;
};

}  // namespace isomorph
