#pragma once

#include <string>
#include <vector>

#include "data_flow.h"
#include "report.h"

namespace isomorph::cli {

/// Writes the page of `profile --html`, whole or not at all. `report` is what `--json` prints, and `sites` has the site
/// of each of its kernels.
void write_profile_page(const std::string& path, const std::string& model_path, Json report,
                        const std::vector<const void*>& sites, const DataFlow& flow);

}  // namespace isomorph::cli
