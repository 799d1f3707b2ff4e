find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_library(MINIZIP minizip REQUIRED)

# The Python package writes its reproducers with these too.
set(file_sources npy.cpp npz.cpp output_files.cpp)
add_library(array_files OBJECT ${file_sources})
target_include_directories(array_files INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(array_files PRIVATE isomorph_runtime PUBLIC ${MINIZIP})

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(REMOVE_ITEM sources ${file_sources})
add_executable(isomorph ${sources})
set_target_properties(isomorph PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(isomorph PRIVATE isomorph_verify array_files CLI11::CLI11 nlohmann_json::nlohmann_json)

# The files in page/ become one string in the command. page.html names the others between @ signs.
file(GLOB page_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/page page/*)
foreach(name IN LISTS page_files)
  file(READ page/${name} ${name})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${name})
endforeach()
string(CONFIGURE "${page.html}" page @ONLY)
file(CONFIGURE OUTPUT page.inc CONTENT "R\"page(@page@)page\"" @ONLY)
# So does the script that runs ONNX Runtime.
file(READ peer.py script)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS peer.py)
file(CONFIGURE OUTPUT peer.inc CONTENT "R\"script(@script@)script\"" @ONLY)
target_include_directories(isomorph PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# Nothing here is worth the time that it takes to optimise these two libraries.
set_source_files_properties(main.cpp report.cpp PROPERTIES COMPILE_OPTIONS -O0)
