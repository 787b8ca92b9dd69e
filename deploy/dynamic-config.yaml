# Lets a worker start an activity that it has just scheduled, without a round trip through the task queue.
system.enableActivityEagerExecution:
  - value: true
system.enableEagerWorkflowStart:
  - value: true
# The default of 20 adds 50 ms to every task dispatch.
history.transferProcessorMaxPollRPS:
  - value: 2000
# One partition suits a handful of workers. Raise both when there are dozens.
matching.numTaskqueueReadPartitions:
  - value: 1
matching.numTaskqueueWritePartitions:
  - value: 1
# The default of 10 requests per second is too low while a console is open.
frontend.namespaceRPS.visibility:
  - value: 200
