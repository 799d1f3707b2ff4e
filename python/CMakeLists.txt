find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS bindings/*.cpp)
nanobind_add_module(_core NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(_core PRIVATE isomorph_verify array_files Python::NumPy)
target_link_options(_core PRIVATE -Wl,-Bsymbolic)
if(SKBUILD)
  return()
endif()

# The extension is built into the package's folder, so that a checkout is importable as it stands.
set(package ${CMAKE_CURRENT_SOURCE_DIR}/isomorph)
if(ISOMORPH_SANITIZE)
  # That extension needs a preloaded library, so it gets a package of its own, made of links.
  file(GLOB parts CONFIGURE_DEPENDS RELATIVE ${package} ${package}/*)
  list(FILTER parts EXCLUDE REGEX "\\.so$|__pycache__")
  set(package ${CMAKE_CURRENT_BINARY_DIR}/isomorph)
  file(MAKE_DIRECTORY ${package})
  foreach(part IN LISTS parts)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/isomorph/${part} ${package}/${part} SYMBOLIC)
  endforeach()
endif()
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})

# The driver looks for the back end beside the library that holds it.
add_custom_target(python_package ALL
                  ${CMAKE_COMMAND} -E create_symlink $<TARGET_FILE:back_end>
                  ${package}/$<TARGET_FILE_NAME:back_end>)
add_dependencies(python_package _core back_end)
