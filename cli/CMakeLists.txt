find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_library(MINIZIP minizip REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(isomorph ${sources})
set_target_properties(isomorph PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(isomorph PRIVATE isomorph_driver CLI11::CLI11 nlohmann_json::nlohmann_json ${MINIZIP})
# Nothing here is worth the time that it takes to optimise these two libraries.
set_source_files_properties(main.cpp report.cpp PROPERTIES COMPILE_OPTIONS -O0)
