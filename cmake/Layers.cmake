set(ROOTWARD_LAYERS rootward_dependencies)
set(ROOTWARD_LAYER_ORDER "")

# Takes the files of ROOTWARD_EDITED out of their unity batches, in the list of sources named `variable`.
# An empty file takes the place of each, so that the other batches stay as they are.
function(rootward_set_edited_apart variable)
  set(sources ${${variable}})
  foreach(edited ${ROOTWARD_EDITED})
    list(FIND sources ${PROJECT_SOURCE_DIR}/${edited} index)
    if(index GREATER_EQUAL 0)
      file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/embedded/empty/${edited} CONTENT "")
      list(REMOVE_AT sources ${index})
      list(INSERT sources ${index} ${PROJECT_BINARY_DIR}/embedded/empty/${edited})
      list(APPEND sources ${PROJECT_SOURCE_DIR}/${edited})
      set_source_files_properties(${PROJECT_SOURCE_DIR}/${edited} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
    endif()
  endforeach()
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# One static library from all of src/NAME. A layer with generated parts
# describes them in src/NAME/generated.cmake.
macro(rootward_layer name)
  file(GLOB_RECURSE layer_sources CONFIGURE_DEPENDS src/${name}/*.cc)
  list(APPEND ROOTWARD_LAYER_ORDER ${name})
  if(layer_sources)
    rootward_set_edited_apart(layer_sources)
    add_library(rootward_${name} STATIC ${layer_sources})
    target_link_libraries(rootward_${name} PUBLIC ${ROOTWARD_LAYERS})
    list(PREPEND ROOTWARD_LAYERS rootward_${name})
    file(GLOB layer_rules CONFIGURE_DEPENDS src/${name}/generated.cmake)
    if(layer_rules)
      include(${layer_rules})
    endif()
  endif()
endmacro()

# Makes the program's build fail if a file includes what its layer may not use. To be called after the last layer.
function(rootward_enforce_layers)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS src/*.cc src/*.c src/*.h)
  set(check ${PROJECT_SOURCE_DIR}/cmake/CheckLayers.cmake)
  add_custom_command(
    OUTPUT layers_checked
    COMMAND ${CMAKE_COMMAND} -DSOURCES=${PROJECT_SOURCE_DIR}/src "-DLAYERS=${ROOTWARD_LAYER_ORDER};cli" -P ${check}
    COMMAND ${CMAKE_COMMAND} -E touch layers_checked
    DEPENDS ${files} ${check}
    COMMENT "Checking the layers"
    VERBATIM)
  add_custom_target(check_layers DEPENDS layers_checked)
  add_dependencies(rootward check_layers)
endfunction()

# Sets `variable` to the archives of the program's layers, for another link of the same objects.
function(rootward_layer_archives target variable)
  set(layers ${ROOTWARD_LAYERS})
  list(REMOVE_ITEM layers rootward_library rootward_dependencies)
  add_dependencies(${target} ${layers})
  list(TRANSFORM layers REPLACE ".+" "$<TARGET_FILE:\\0>")
  set(${variable} ${layers} PARENT_SCOPE)
endfunction()

# Compiles a generated file into `target`, as `std::string_view rootward::FUNCTION()`.
function(rootward_embed target function file)
  set(source ${PROJECT_BINARY_DIR}/embedded/${target}/${function}.cc)
  configure_file(${PROJECT_SOURCE_DIR}/cmake/embedded.cc.in ${source} @ONLY)
  target_sources(${target} PRIVATE ${source})
  set_source_files_properties(${source} PROPERTIES OBJECT_DEPENDS ${file} SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()
