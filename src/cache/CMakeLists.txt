add_layer(cache USES isomorph_import)

file(GLOB_RECURSE all_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/*)
add_custom_command(
  OUTPUT build_digest.cpp
  COMMAND ${CMAKE_COMMAND} -DSOURCES=${PROJECT_SOURCE_DIR}/src -DOUTPUT=build_digest.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/build_digest.cmake
  DEPENDS ${all_sources})
target_sources(cache_objects PRIVATE build_digest.cpp)
