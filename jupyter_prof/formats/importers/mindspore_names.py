"""The names that MindSpore 2.10 shows for a range, which its binary files give as numbers."""

_STAGES = """
    Default Python Capture RunGraph RunGrad RunOp Asnumpy CompileGradGraph WaitPipeline SyncStream
"""
_MODULES = """
    Default GraphExecutorPy RuntimeFramework PynativeFramework Kernel Python Capture Other
"""
_EVENTS = """
    Default KernelInfer KernelResize KernelInferAndResize KernelLaunch KernelLaunckCallback KernelUpdate
    KernelPrepareData GraphLaunch InputProcess OutputProcess WaitTaskFinish PreLaunch PostLaunch SendOutput
    MemoryAlloc MemoryFree CopyData StreamSync ProcessMultiStream WaitKernelsInferFinish WaitKernelsResizeFinish
    WaitKernelsLaunchFinish KernelInferInner KernelInferDataSync KernelResizeInner KernelLaunchInner
    BackendGraphRunInner RunOp PyNativeFrontendTask PyNativeBackendTask PyNativeDeviceTask PyNativeLaunchTask
    PyNativeBpropTask Wait PyNativeGilAcquire PyNativeCast PyNativeInfer PyNativeOpCompile PyNativeGradExpander
    PyNativeGradUpdateSens PyNativeGradClearTopCell PyNativeGradClearAutoGradCell PyBoostInferOutput
    PyBoostInferByOpDef PyBoostCreateOutputTensor PyBoostDeviceTask PyBoostMallocInput PyBoostMallocOutput
    PyBoostLaunchAclnn PyBoostLaunchAtb PyNativeNewGraph PyNativeEndGraph PythonObserved CaptureRunGraph
    CaptureProcess CaptureCompile CaptureGuard AclnnHitCacheStage1 AclnnHitCacheStage2 AclnnMissCacheStage1
    AclnnMissCacheStage2 AclnnUpdateAddress AclnnRunOp RunExpanderFunc EmitOp Execute ReleaseResource NativeFunc
"""
STAGES, MODULES, EVENTS = (dict(enumerate(names.split())) for names in (_STAGES, _MODULES, _EVENTS))
UNKNOWN = "Default"
