cmake_minimum_required(VERSION 3.25)
project(isomorph VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# The driver opens the code generator by name.
set(CMAKE_BUILD_RPATH ${PROJECT_BINARY_DIR})
include(GNUInstallDirs)
set(CMAKE_INSTALL_RPATH $ORIGIN $ORIGIN/../${CMAKE_INSTALL_LIBDIR})
# The interpreter must round each operation, as generated code does.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)

find_package(fmt REQUIRED)
find_package(Threads REQUIRED)
include(cmake/layers.cmake)

# Debian's LLVM, RE2 and fmt are built for libstdc++.
option(ISOMORPH_LIBCXX "Build with libc++, and so only what is short of code generation" OFF)
if(ISOMORPH_LIBCXX)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-stdlib=libc++>)
  add_link_options(-stdlib=libc++ -static-libstdc++)  # Debian 12 has this version of libc++ as an archive only.
  set(FMT fmt::fmt-header-only)
  set_source_files_properties(src/runtime/builtins/strings.cpp PROPERTIES HEADER_FILE_ONLY ON)
else()
  set(FMT fmt::fmt)
  find_library(RE2 re2 REQUIRED)
endif()

add_layer(support USES ${FMT} Threads::Threads)
add_layer(runtime USES isomorph_support ${RE2} OPTIMISE)

option(ISOMORPH_RUNTIME_ONLY "Build only the library that runs .iso files" OFF)
if(ISOMORPH_RUNTIME_ONLY)
  add_subdirectory(src/api)
  return()
endif()

add_layer(expr USES isomorph_support OPTIMISE)
add_layer(ir USES isomorph_expr isomorph_runtime OPTIMISE)
add_layer(ops USES isomorph_ir)
add_layer(eval USES isomorph_ops OPTIMISE)
add_layer(onnx USES isomorph_eval)
add_layer(kernels USES isomorph_ops)
add_layer(passes USES isomorph_kernels isomorph_eval)
add_layer(bytecode USES isomorph_passes)
add_subdirectory(src/driver)

if(NOT ISOMORPH_LIBCXX)
  add_subdirectory(src/codegen)
  add_dependencies(isomorph_driver isomorph_codegen)
  add_subdirectory(cli)
  add_subdirectory(python)
  # SKBUILD is set when pip builds a wheel.
  if(SKBUILD)
    install(TARGETS isomorph isomorph_codegen _core DESTINATION isomorph)
    return()
  endif()
  add_subdirectory(src/api)
  add_custom_target(product)
  add_dependencies(product isomorph python_package)
endif()

enable_testing()
add_subdirectory(tests/cpp)
