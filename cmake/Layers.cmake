set(ROOTWARD_LAYERS rootward_dependencies)

# One static library from all of src/NAME. A layer with generated parts
# describes them in src/NAME/generated.cmake.
macro(rootward_layer name)
  file(GLOB_RECURSE layer_sources CONFIGURE_DEPENDS src/${name}/*.cc)
  if(layer_sources)
    add_library(rootward_${name} STATIC ${layer_sources})
    target_link_libraries(rootward_${name} PUBLIC ${ROOTWARD_LAYERS})
    list(PREPEND ROOTWARD_LAYERS rootward_${name})
    file(GLOB layer_rules CONFIGURE_DEPENDS src/${name}/generated.cmake)
    if(layer_rules)
      include(${layer_rules})
    endif()
  endif()
endmacro()

# Compiles a generated file into `target`, as `std::string_view rootward::FUNCTION()`.
function(rootward_embed target function file)
  set(source ${PROJECT_BINARY_DIR}/embedded/${function}.cc)
  configure_file(${PROJECT_SOURCE_DIR}/cmake/embedded.cc.in ${source} @ONLY)
  target_sources(${target} PRIVATE ${source})
  set_source_files_properties(${source} PROPERTIES OBJECT_DEPENDS ${file} SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()
