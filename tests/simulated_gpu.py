"""A CUDA device for machines that have none, to find device faults. It says nothing about speed.

Its tensors are on ``cuda:0`` as far as torch and Lightning can tell, so the real CUDA autocast,
GradScaler and accelerator act on them, while the CPU's kernels do the sums. Torch cannot be put
back afterwards, so the device lives in a process of its own, which all calls share::

    @on_simulated_gpu
    def waits_of(strategy):
        with traffic() as seen:
            lf.run(SMALL, strategy, accelerator="gpu")
        return seen.waits
"""

import ctypes
import inspect
import multiprocessing
import os
import re
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cache, wraps
from pathlib import Path

import cloudpickle
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing

GPU = torch.device("cuda", 0)
_TORCH = Path(torch.__file__).parent
_METHODS = (ctypes.c_void_p * 128)()
_watching = []
_is_installed = False


def on_simulated_gpu(function):
    """`function`, run in the device's process. Arguments, result and errors travel by pickle.

    It may be a lambda or a whole test, though pytest explains no failed assertion over there.
    """

    @wraps(function)
    def sent(*args, **kwargs):
        if _is_installed:
            return function(*args, **kwargs)
        if sys.platform != "linux" or torch.version.cuda is None:
            pytest.skip("The simulated GPU needs Linux and a CUDA build of torch.")
        # Only pytest can import a test module by its name.
        cloudpickle.register_pickle_by_value(sys.modules[function.__module__])
        call = cloudpickle.dumps((function, args, kwargs))
        try:
            answer = _process().submit(_answer, call, Path.cwd(), dict(os.environ)).result()
        except BrokenProcessPool:
            _process.cache_clear()
            raise
        return cloudpickle.loads(answer)

    return sent


@dataclass
class Traffic:
    """`waits` counts the times that the host waited for the device, by operation and line."""

    waits: Counter = field(default_factory=Counter)
    uploaded_bytes: int = 0
    operations: Counter = field(default_factory=Counter)


@contextmanager
def traffic():
    """What the device is asked for inside the block. Blocks may nest."""
    _watching.append(Traffic())
    try:
        yield _watching[-1]
    finally:
        _watching.pop()


@cache
def _process():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _install)


def _answer(call, folder, environment):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    function, args, kwargs = cloudpickle.loads(call)
    with torch.autograd.set_multithreading_enabled(False), _Device():
        result = function(*args, **kwargs)
    return cloudpickle.dumps(result)


def _install():
    global _is_installed
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    # The two switches by which torch's own fake tensors do without a driver.
    torch._C._ensureCUDADeviceGuardSet()
    torch._C._set_only_lift_cpu_tensors(True)
    _claim_a_context()
    # A parameter stays the same object when it moves, as it does between real devices.
    torch.__future__.set_swap_module_params_on_conversion(True)
    torch.backends.cudnn.enabled = False
    answers = {
        "_lazy_init": None,
        "current_device": 0,
        "device_count": 1,
        "empty_cache": None,
        "get_device_capability": (8, 0),
        "get_device_name": "Simulated GPU",
        "is_available": True,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "is_initialized": True,
        "set_device": None,
    }
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    torch.cuda.get_arch_list = lambda: ["sm_80"]
    torch.cuda.synchronize = lambda *_, **__: _note_wait("synchronize")
    torch.cuda.manual_seed = torch.cuda.manual_seed_all = _GENERATOR.manual_seed
    torch.cuda.get_rng_state = lambda *_, **__: _GENERATOR.get_state()
    torch.cuda.set_rng_state = lambda state, *_, **__: _GENERATOR.set_state(state)
    torch.cuda.get_rng_state_all = lambda: [_GENERATOR.get_state()]
    torch.cuda.set_rng_state_all = lambda states: _GENERATOR.set_state(*states)
    torch._C._cuda_clearCublasWorkspaces = lambda: None
    _is_installed = True


def _claim_a_context():
    """Before a backward pass, torch's C++ asks the driver whether the device has a context.

    No switch turns that off, so the question is sent to a method that always says yes. Their
    places in the table of virtual methods are read from the header that this torch ships.
    """
    header = (_TORCH / "include/ATen/detail/AcceleratorHooksInterface.h").read_text()
    # A destructor takes two places.
    methods = ["~", *re.findall(r"^ *virtual [^(]*?(\w+)\(", header, re.MULTILINE)]
    hooks_of = ctypes.CDLL(_TORCH / "lib/libtorch_cpu.so")["_ZN2at6detail12getCUDAHooksEv"]
    hooks_of.restype = ctypes.POINTER(ctypes.POINTER(ctypes.c_void_p))
    hooks = hooks_of()
    _METHODS[:] = hooks[0][: len(_METHODS)]
    _METHODS[methods.index("hasPrimaryContext")] = _METHODS[methods.index("isBuilt")]
    hooks[0] = _METHODS


class _DeviceTensor(torch.Tensor):
    """It has a shape and a device, and keeps its numbers in the CPU tensor `numbers`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, numbers):
        layout = numbers.shape, numbers.stride(), numbers.storage_offset()
        tensor = cls._make_wrapper_subclass(cls, *layout, dtype=numbers.dtype, device=GPU)
        tensor.numbers = numbers
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return _compute(operation, args, kwargs or {})

    def __repr__(self):
        return f"{self.numbers} on {GPU}"

    def __format__(self, spec):
        return format(self.detach().cpu(), spec)

    def tolist(self):
        return self.detach().cpu().tolist()

    def numpy(self, *, force=False):
        if not force:
            raise TypeError(f"can't convert {GPU} device type tensor to numpy.")
        return self.detach().cpu().numpy()


class _Device(TorchDispatchMode):
    """Sees the operations that have no device tensor yet: those that make or upload one."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return _compute(operation, args, kwargs or {})


_GENERATOR = torch.Generator()
_COPIES = {"copy_", "_to_copy"}
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
# Beside those whose tags say that the host needs their result.
_WAITING = {"_linalg_check_errors", "is_nonzero", "linalg_eigh", "_linalg_eigh", "_linalg_svd"}
_WAITING_TAGS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


def _compute(operation, args, kwargs):
    name = operation.overloadpacket.__name__
    inputs = list(_tensors((*args, *kwargs.values())))
    on_device = [tensor for tensor in inputs if isinstance(tensor, _DeviceTensor)]
    target = args[0].device if name == "copy_" else kwargs.get("device")
    ends_on_device = bool(on_device) if target is None else target.type == "cuda"
    if not (on_device or ends_on_device):
        return _on_host(name, operation, args, kwargs)
    if name in _COPIES:
        _note_copy(name, args, kwargs, ends_on_device)
    elif name in _INDEXING:
        _check_indexing(name, *args[:3])
    else:
        _check_devices(operation, inputs if on_device else [], kwargs)
        is_awaited = name in _WAITING or _WAITING_TAGS.intersection(operation.tags)
        if is_awaited and kwargs.get("output_size") is None:
            _note_wait(name)
    for seen in _watching:
        seen.operations[name] += 1
    plain = {key: _numbers(value) for key, value in kwargs.items()}
    plain |= {"device": torch.device("cpu")} if "device" in plain else {}
    is_random = torch.Tag.nondeterministic_seeded in operation.tags
    with _own_random_numbers() if is_random else nullcontext():
        result = _kernel(name, operation, _numbers(args), plain)
    if not ends_on_device:
        return result
    if torch.Tag.inplace_view in operation.tags:
        return return_and_correct_aliasing(operation, args, kwargs, _DeviceTensor(result))
    written = on_device if operation._schema.is_mutable else ()
    return _wrapped(result, {id(tensor.numbers): tensor for tensor in written})


def _on_host(name, operation, args, kwargs):
    """Pinning needs a driver, and changes no number."""
    if name == "is_pinned":
        return False
    if name == "_pin_memory":
        return args[0].clone()
    return operation(*args, **kwargs | ({"pin_memory": False} if "pin_memory" in kwargs else {}))


def _kernel(name, operation, args, kwargs):
    """CUDA's softmax can take half precision and give single. The CPU's cannot."""
    if name in ("_softmax", "_log_softmax") and args[2]:
        return operation(args[0].float(), args[1], False)
    if name in ("_softmax_backward_data", "_log_softmax_backward_data"):
        return operation(*args[:3], args[0].dtype).to(args[3])
    return operation(*args, **kwargs)


def _check_devices(operation, inputs, kwargs):
    """A CPU tensor with no axes counts as a plain number, unless it is written to."""
    strays = [tensor for tensor in inputs if not isinstance(tensor, _DeviceTensor)]
    is_written = strays and operation._schema.is_mutable and strays[0] is inputs[0]
    if is_written or any(tensor.ndim for tensor in strays):
        raise RuntimeError(
            "Expected all tensors to be on the same device, but found at least two devices, "
            f"{GPU} and cpu, in {operation}."
        )
    if kwargs.get("generator") is not None:
        raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'.")


def _check_indexing(name, tensor, indices, values=None):
    """Indices may come from the host, at the price of a wait. So does a mask's count of rows."""
    is_stray = values is not None and values.ndim and not isinstance(values, _DeviceTensor)
    if is_stray or not isinstance(tensor, _DeviceTensor):
        raise RuntimeError(f"Expected all tensors to be on the same device, in {name}.")
    for index in _tensors(indices):
        if not isinstance(index, _DeviceTensor):
            _note_upload(index)
            _note_wait(f"{name} by a CPU tensor")
        elif index.dtype == torch.bool:
            _note_wait(f"{name} by a mask")


def _note_copy(name, args, kwargs, ends_on_device):
    source = args[1] if name == "copy_" else args[0]
    if isinstance(source, _DeviceTensor) == ends_on_device:
        return
    if ends_on_device:
        _note_upload(source)
    if not (kwargs.get("non_blocking") or any(args[2:])):
        _note_wait("upload" if ends_on_device else "download")


def _note_upload(tensor):
    for seen in _watching:
        seen.uploaded_bytes += tensor.numel() * tensor.element_size()


def _note_wait(what):
    frame = inspect.currentframe()
    while frame.f_code.co_filename.startswith((str(_TORCH), __file__)) and frame.f_back:
        frame = frame.f_back
    for seen in _watching:
        seen.waits[f"{what} at {Path(frame.f_code.co_filename).name}:{frame.f_lineno}"] += 1


@contextmanager
def _own_random_numbers():
    """A draw on the device leaves the CPU's generator where it was."""
    with torch.random.fork_rng(devices=[], device_type="cuda"):
        torch.set_rng_state(_GENERATOR.get_state())
        yield
        _GENERATOR.set_state(torch.get_rng_state())


def _tensors(values):
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors(value)


def _numbers(value):
    if isinstance(value, list | tuple):
        return [_numbers(item) for item in value]
    return value.numbers if isinstance(value, _DeviceTensor) else value


def _wrapped(result, written):
    if isinstance(result, list | tuple):
        return type(result)(_wrapped(item, written) for item in result)
    if not isinstance(result, torch.Tensor):
        return result
    return written[id(result)] if id(result) in written else _DeviceTensor(result)
