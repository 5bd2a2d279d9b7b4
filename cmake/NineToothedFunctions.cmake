# Each public function has a module of its own.

include("${CMAKE_CURRENT_LIST_DIR}/NineToothedPython.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/NineToothedArguments.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/NineToothedArchitectures.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/NineToothedGenerator.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/NineToothedInputs.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/NineToothedObstacles.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/NineToothedOperators.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/NineToothedTuning.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/NineToothedAddOperator.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/NineToothedAddPythonModule.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/NineToothedAddTest.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/NineToothedInstall.cmake")
