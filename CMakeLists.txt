cmake_minimum_required(VERSION 3.26)
project(stridewise LANGUAGES CXX)

option(STRIDEWISE_WERROR "Treat compiler warnings as errors" OFF)
option(STRIDEWISE_DISTRIBUTE "Optimise for every processor, and not mainly for this one" OFF)
set(STRIDEWISE_SANITIZE "" CACHE STRING "What to pass to -fsanitize=, such as address,undefined")

if(MSVC)
  message(FATAL_ERROR "The kernels use vector types that MSVC lacks. Unset CXX, and the build fetches a compiler.")
endif()

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

# Zig's linker for macOS cannot read nanobind's list of Python's symbols, and does not need it.
if(APPLE AND DEFINED ENV{ZIG})
  function(nanobind_link_options)
  endfunction()
endif()

# Ninja would run two more jobs than there are cores, which only slows each.
cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
set_property(GLOBAL PROPERTY JOB_POOLS compilers=${cores} linker=1)
set(CMAKE_JOB_POOL_COMPILE compilers)
# Zig's first link compiles its own libraries, and a second link would contend for their cache.
set(CMAKE_JOB_POOL_LINK linker)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS csrc/*.cpp)
list(REVERSE sources)  # so that the slowest files do not come last, and leave a core idle
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  set(is_x86 ON)
endif()

# Each instruction set gets a whole module of its own. Within one module, the linker could pick
# the AVX2 copy of an inline function for code that must run without AVX2.
function(add_kernels name)
  nanobind_add_module(${name} STABLE_ABI NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${sources})
  target_include_directories(${name} PRIVATE csrc)
  target_link_libraries(${name} PRIVATE Python::NumPy Threads::Threads ${CMAKE_DL_LIBS})
  target_compile_definitions(${name} PRIVATE STRIDEWISE_MODULE=${name})
  # A fused multiply-add would round differently from the serial loop. Only the evaluator's series
  # and matrix products use one, and they ask for it by name. Without errno to set, a loop of
  # square roots vectorises.
  target_compile_options(${name} PRIVATE -ffp-contract=off -fno-trapping-math -fno-math-errno -Wall -Wextra ${ARGN})
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # The source says which loops get a copy for each case. GCC's own copies only slow the build.
    target_compile_options(${name} PRIVATE -fno-unswitch-loops -fno-split-loops -fno-ipa-cp-clone)
    target_precompile_headers(${name} PRIVATE <algorithm> <array> <atomic> <cmath> <functional> <memory>
                              <optional> <stdexcept> <vector> $<$<BOOL:${is_x86}>:<immintrin.h$<ANGLE-R>>)
  endif()
  if(STRIDEWISE_WERROR)
    target_compile_options(${name} PRIVATE -Werror)
  endif()
  if(STRIDEWISE_SANITIZE)
    target_compile_options(${name} PRIVATE -O1 -g1 -fsanitize=${STRIDEWISE_SANITIZE} -fno-sanitize-recover=all)
    target_link_options(${name} PRIVATE -fsanitize=${STRIDEWISE_SANITIZE})
  endif()
  install(TARGETS ${name} LIBRARY DESTINATION stridewise/_native)
endfunction()

set_source_files_properties(csrc/evaluate/evaluate.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
  COMPILE_OPTIONS "$<$<STREQUAL:$<TARGET_PROPERTY:NAME>,_avx2>:-mfma>")

# A module that this machine will not load is there in case the installation is moved to one that
# will. It is optimised less, which nearly halves its share of the build.
if(is_x86)
  if(NOT STRIDEWISE_DISTRIBUTE AND NOT CMAKE_CROSSCOMPILING)
    include(CheckCXXSymbolExists)
    set(CMAKE_REQUIRED_FLAGS -march=native)
    check_cxx_symbol_exists(__AVX2__ "" HAS_AVX2)
    set(baseline_level $<$<BOOL:${HAS_AVX2}>:-O1>)
    set(avx2_level $<$<NOT:$<BOOL:${HAS_AVX2}>>:-O1>)
  endif()
  add_kernels(_avx2 -mavx2 -mf16c ${avx2_level})
endif()
add_kernels(_baseline ${baseline_level})

# nanobind's own sources compile faster as one file.
foreach(library nanobind-static nanobind-static-abi3)
  if(TARGET ${library})
    set_target_properties(${library} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
    # nanobind counts on Python.h for this header, which the stable ABI's leaves out. GCC's own
    # library includes it anyway, and its precompiled header must come first.
    target_compile_options(${library} PUBLIC "$<$<NOT:$<CXX_COMPILER_ID:GNU>>:SHELL:-include stdio.h>")
  endif()
endforeach()
