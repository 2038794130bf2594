cmake_minimum_required(VERSION 3.18)
project(stridewise LANGUAGES CXX)

option(STRIDEWISE_WERROR "Treat compiler warnings as errors" OFF)
set(STRIDEWISE_SANITIZE "" CACHE STRING "What to pass to -fsanitize=, such as address,undefined")

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS csrc/*.cpp)

# Each instruction set gets a whole module of its own. Within one module, the linker could pick
# the AVX2 copy of an inline function for code that must run without AVX2.
function(add_kernels name)
  nanobind_add_module(${name} NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${sources})
  target_include_directories(${name} PRIVATE csrc)
  target_link_libraries(${name} PRIVATE Python::NumPy Threads::Threads ${CMAKE_DL_LIBS})
  target_compile_definitions(${name} PRIVATE STRIDEWISE_MODULE=${name})
  # A fused multiply-add would round differently from the serial loop.
  target_compile_options(${name} PRIVATE -ffp-contract=off -fno-trapping-math -Wall -Wextra ${ARGN})
  if(STRIDEWISE_WERROR)
    target_compile_options(${name} PRIVATE -Werror)
  endif()
  if(STRIDEWISE_SANITIZE)
    target_compile_options(${name} PRIVATE -O1 -g1 -fsanitize=${STRIDEWISE_SANITIZE} -fno-sanitize-recover=all)
    target_link_options(${name} PRIVATE -fsanitize=${STRIDEWISE_SANITIZE})
  endif()
  install(TARGETS ${name} LIBRARY DESTINATION stridewise/_native)
endfunction()

# Without errno to set, a loop of square roots vectorises. Only the evaluator's series and matrix
# products fuse their multiplications and additions, and they ask for that by name.
set_source_files_properties(csrc/evaluate/evaluate.cpp PROPERTIES COMPILE_OPTIONS
  "-fno-math-errno;$<$<STREQUAL:$<TARGET_PROPERTY:NAME>,_avx2>:-mfma>")

add_kernels(_baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernels(_avx2 -mavx2 -mf16c)
endif()
