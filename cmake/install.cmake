# What `cmake --install` and `cpack` give: the program, its Python package and the manual.
install(TARGETS posweep)
install(DIRECTORY python/posweep DESTINATION share PATTERN __pycache__ EXCLUDE)
install(FILES LICENSE DESTINATION share/doc/posweep)
install(DIRECTORY docs examples DESTINATION share/doc/posweep)

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME posweep-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)
