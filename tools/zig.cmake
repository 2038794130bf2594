# What CMake must know to build with the Zig at $ZIG, for the system $ZIG_TARGET.
set(CMAKE_CXX_FLAGS_INIT -g0)
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)

# Zig compiles its C++ library when it first links, which takes minutes. So no check may link.
# Once CMake has a target, even the check that identifies the compiler only compiles.
set(CMAKE_CXX_COMPILER_TARGET "$ENV{ZIG_TARGET}")
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)

# CMake insists on finding these, but runs only the archiver.
foreach(tool AR RANLIB RC_COMPILER INSTALL_NAME_TOOL)
  set(CMAKE_${tool} "$ENV{ZIG}" CACHE FILEPATH "")
endforeach()

# CMake reads this file again after its own rules for the system, so that these ones stand.
set(CMAKE_USER_MAKE_RULES_OVERRIDE "${CMAKE_CURRENT_LIST_FILE}")
set(CMAKE_CXX_ARCHIVE_CREATE "<CMAKE_AR> ar qcs <TARGET> <OBJECTS>")
set(CMAKE_CXX_ARCHIVE_APPEND "<CMAKE_AR> ar qs <TARGET> <OBJECTS>")
set(CMAKE_CXX_ARCHIVE_FINISH "")
# For macOS it links no bundles, but Python loads a shared library just as well.
set(CMAKE_SHARED_MODULE_CREATE_CXX_FLAGS -shared)
