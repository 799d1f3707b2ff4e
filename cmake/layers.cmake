# Parsing the standard library anew for each file would take much of these builds' time.
function(precompile_standard_library target)
  if(ISOMORPH_LIBCXX OR ISOMORPH_SANITIZE)
    target_precompile_headers(${target} PRIVATE <algorithm> <array> <cmath> <functional> <map> <memory> <numeric>
                              <optional> <ranges> <set> <span> <string> <unordered_map> <variant> <vector> <fmt/core.h>)
  endif()
endfunction()

# A layer is one folder of src/. It sees its own headers and those of the layers that it USES, and no others:
# each layer's include directory holds a link to that folder alone.
function(add_layer name)
  cmake_parse_arguments(LAYER "OPTIMISE;ARCHIVE" "" "USES" ${ARGN})
  set(headers ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${headers})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/src/${name} ${headers}/${name} SYMBOLIC)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${name}/*.cpp)
  add_library(isomorph_${name} INTERFACE)
  target_include_directories(isomorph_${name} INTERFACE ${headers})
  target_link_libraries(isomorph_${name} INTERFACE ${LAYER_USES})
  if(NOT sources)
    return()
  endif()

  # Operators and builtins register themselves, so a layer's objects are linked whether or not they are named. Of an
  # ARCHIVE, a program gets only those that it uses.
  if(LAYER_ARCHIVE)
    add_library(${name}_objects STATIC ${sources})
    target_link_libraries(isomorph_${name} INTERFACE ${name}_objects)
  else()
    add_library(${name}_objects OBJECT ${sources})
    target_link_libraries(isomorph_${name} INTERFACE $<TARGET_OBJECTS:${name}_objects>)
  endif()
  target_include_directories(${name}_objects PRIVATE ${headers})
  target_link_libraries(${name}_objects PRIVATE ${LAYER_USES})
  precompile_standard_library(${name}_objects)
  if(LAYER_OPTIMISE AND NOT CMAKE_CXX_FLAGS_RELEASE STREQUAL -O0)
    target_compile_options(${name}_objects PRIVATE -O2)
  endif()
endfunction()
