# What `cmake --install` installs. The target `rootward` builds none of it; `installed_files` builds it all.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(staging ${PROJECT_BINARY_DIR}/installed)

# What is installed uses the system's shared libraries, which get its security updates.
set(shared_links "")
get_target_property(dependencies rootward_dependencies INTERFACE_LINK_LIBRARIES)
foreach(dependency ${dependencies})
  string(REGEX REPLACE "\\.a$" ".so" shared ${dependency})
  if(EXISTS ${shared})
    list(APPEND shared_links ${shared})
  else()
    list(APPEND shared_links ${dependency})
  endif()
endforeach()

add_executable(installed_program $<TARGET_OBJECTS:rootward>)
add_library(installed_library SHARED $<TARGET_OBJECTS:rootward_library>)
add_dependencies(installed_program rootward)
target_link_libraries(installed_program PRIVATE bundled_texts)
foreach(target installed_program installed_library)
  rootward_layer_archives(${target} layers)
  target_link_libraries(${target} PRIVATE ${layers} ${shared_links})
  target_link_options(${target} PRIVATE LINKER:--as-needed,-z,relro,-z,now)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME rootward
    LINKER_LANGUAGE CXX
    UNITY_BUILD OFF
    RUNTIME_OUTPUT_DIRECTORY ${staging}
    LIBRARY_OUTPUT_DIRECTORY ${staging})
endforeach()

# The SONAME changes only if a program built with older headers would break, which is never to happen.
set(exports ${PROJECT_SOURCE_DIR}/src/library/exports.map)
set_target_properties(installed_library PROPERTIES
  EXPORT_NAME rootward SOVERSION 0 VERSION ${PROJECT_VERSION} LINK_DEPENDS ${exports})
# It stays loaded, since it may have installed a handler for SIGBUS.
target_link_options(installed_library PRIVATE LINKER:--version-script=${exports},--no-undefined,-z,nodelete)
target_compile_features(installed_library INTERFACE cxx_std_17)

# `./dev build` builds only the program, and `cmake --install` builds nothing by itself.
install(CODE "
  if(\"$<TARGET_FILE:rootward>\" IS_NEWER_THAN \"$<TARGET_FILE:installed_program>\")
    execute_process(COMMAND \"${CMAKE_COMMAND}\" --build \"${PROJECT_BINARY_DIR}\" --target installed_files
                    COMMAND_ERROR_IS_FATAL ANY)
  endif()")
install(TARGETS installed_program)
install(TARGETS installed_library EXPORT Rootward INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/rootward TYPE INCLUDE)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Rootward)
install(EXPORT Rootward NAMESPACE Rootward:: FILE RootwardConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(${staging}/RootwardConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${staging}/RootwardConfigVersion.cmake DESTINATION ${package_folder})

# The manual keeps the repository's layout, so that its links hold.
install(FILES README.md CHANGELOG.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC PATTERN build EXCLUDE)

# Notices for the code that is compiled in. Debian keeps each library's with its package.
install(FILES ${PROJECT_BINARY_DIR}/copyright TYPE DOC)
foreach(package libiberty-dev libcli11-dev libfmt-dev libprotozero-dev rapidjson-dev libxxhash-dev robin-map-dev libbpf-dev)
  install(FILES /usr/share/doc/${package}/copyright
          DESTINATION ${CMAKE_INSTALL_DOCDIR}/notices RENAME ${package} OPTIONAL)
endforeach()

add_custom_target(installed_files ALL)
add_dependencies(installed_files installed_program installed_library)

# The program writes its own man pages and completions.
set(ROOTWARD_HOST_PROGRAM "" CACHE FILEPATH "For a cross build: a rootward that runs here, to write the man pages")
if(ROOTWARD_HOST_PROGRAM)
  set(writer ${ROOTWARD_HOST_PROGRAM})
elseif(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  set(writer installed_program)
else()
  install(CODE [[message(WARNING "No man pages or completions: a cross build needs ROOTWARD_HOST_PROGRAM.")]])
  return()
endif()
file(MAKE_DIRECTORY ${staging}/man1)
add_custom_command(
  OUTPUT ${staging}/man1/rootward.1 ${staging}/rootward.bash ${staging}/_rootward ${staging}/rootward.fish
  COMMAND rm -f man1/*.1
  COMMAND ${writer} --write-man-pages man1
  COMMAND ${writer} completion bash > rootward.bash
  COMMAND ${writer} completion zsh > _rootward
  COMMAND ${writer} completion fish > rootward.fish
  DEPENDS ${writer}
  WORKING_DIRECTORY ${staging}
  COMMENT "Writing man pages and completions")
target_sources(installed_files PRIVATE ${staging}/man1/rootward.1)
install(DIRECTORY ${staging}/man1 TYPE MAN)
install(FILES ${staging}/rootward.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME rootward)
install(FILES ${staging}/_rootward DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
install(FILES ${staging}/rootward.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
