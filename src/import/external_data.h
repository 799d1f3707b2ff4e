#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace isomorph {

/// Finds the files of a model's external data. A model is not trusted to name any file that its user can read.
class ExternalDataFinder {
 public:
  explicit ExternalDataFinder(std::string model_path);

  /// The path, without links. An Error if the file is missing, or lies outside the model's folders.
  std::string find(std::string_view location) const;

 private:
  std::string model_path_;
  std::vector<std::filesystem::path> folders_;  ///< The model's own, then that of each link on the way to its content.
  std::vector<std::filesystem::path> allowed_;  ///< Where a link from those may lead.
};

/// The external data of a model in memory, by location. A file is taken from `given` or else read as if the model lay
/// at `model_path`, which is a folder if it ends in a slash, and nowhere if it is empty.
std::map<std::string, std::string> gather_external_data(const std::string& model,
                                                        std::map<std::string, std::string> given,
                                                        const std::string& model_path);

}  // namespace isomorph
