"""A pretend ``cuda:0`` for Linux without a GPU. It patches torch for good: use a new process.

Its tensors hold CPU data but count as CUDA tensors, so tgkg takes its real GPU branches, under CUDA's
autocast. As a real card does, it refuses operations that mix devices, NumPy views, products of integers, and
waiting for a result during a capture. A replay repeats the captured kernels and runs no Python.

It shows nothing of compiling, NCCL, memory, speed or streams, and both devices draw from one generator.
"""

import ctypes
from contextlib import contextmanager, nullcontext
from unittest import mock

import torch
import torch._dynamo  # it looks for GPUs when it is first imported, and must find none
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing

COPIES = {"copy_", "_to_copy"}
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
FILLS = {"fill_", "masked_fill", "masked_fill_", "index_fill", "index_fill_"}
PRODUCTS = {"mm", "addmm", "bmm", "baddbmm", "mv", "addmv", "dot"}
READS_RESULT = {"_local_scalar_dense", "equal", "nonzero", "masked_select", "bincount", "isin"}
READS_RESULT |= {"_unique", "_unique2", "unique_dim", "unique_consecutive", "repeat_interleave"}
CUDA, SPARE_DEVICE = 1, 20  # in c10::DeviceType
IS_BUILT, HAS_PRIMARY_CONTEXT = 2, 4  # in the virtual table of at::CUDAHooksInterface


class GpuTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host):
        layout = host.shape, host.stride(), host.storage_offset()
        tensor = cls._make_wrapper_subclass(cls, *layout, dtype=host.dtype, device="cuda:0")
        tensor.host = host
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        raise RuntimeError("The simulation has ended.")

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, *, force=False):
        if force:
            return self.cpu().numpy(force=True)
        raise TypeError("can't convert cuda:0 device type tensor to numpy")


# torch's own functions for trees would take most of the simulation's time.
def tensors_in(tree):
    if isinstance(tree, torch.Tensor):
        return [tree]
    parts = tree.values() if type(tree) is dict else tree if type(tree) in (list, tuple) else ()
    return [tensor for part in parts for tensor in tensors_in(part)]


def mapped(function, tree):
    if type(tree) is dict:
        return {name: mapped(function, part) for name, part in tree.items()}
    if type(tree) in (list, tuple):
        return type(tree)([mapped(function, part) for part in tree])
    return function(tree) if isinstance(tree, torch.Tensor) else tree


def changed_by(operation, args, kwargs):
    if not operation._schema.is_mutable:
        return []
    parameters = operation._schema.arguments
    given = dict(zip([parameter.name for parameter in parameters], args, strict=False)) | kwargs
    return tensors_in([given.get(parameter.name) for parameter in parameters if parameter.is_write])


def frozen(tensor):
    """What a captured kernel keeps: the address of a GPU tensor, and the value of a CPU one."""
    return tensor.host.detach() if tensor.is_cuda else tensor.clone()


class Graph:
    def __init__(self):
        self.kernels = []

    @torch.no_grad()
    def replay(self):
        with torch._C._DisableTorchDispatch():
            for operation, args, kwargs, results in self.kernels:
                for result, new in zip(results, tensors_in(operation(*args, **kwargs)), strict=True):
                    if result.data_ptr() != new.data_ptr():
                        result.copy_(new)


class Card(TorchDispatchMode):
    """Runs each operation on the CPU, by CUDA's rules."""

    def __init__(self):
        super().__init__()
        self.graph, self.overwritten, self.generator_state = None, [], torch.tensor(0)

    def wait(self):
        if self.graph is not None:
            raise RuntimeError("CUDA error: operation not permitted when stream is capturing")

    def check(self, operation, args, kwargs, to_gpu):
        name = operation.overloadpacket.__name__
        strays = [tensor for tensor in tensors_in((args, kwargs)) if tensor.is_cpu]
        if name in COPIES:
            return self.wait() if strays or not to_gpu else None
        if name in INDEXING and args[0].is_cuda:
            if strays or any(index.dtype == torch.bool for index in tensors_in(args[1])):
                self.wait()
            strays = [value for value in tensors_in(args[2:3]) if value.is_cpu and value.dim()]
        elif strays and (
            torch.Tag.pointwise in operation.tags or name in FILLS or name.startswith("_foreach")
        ):
            written = changed_by(operation, args, kwargs)  # a CPU scalar may only be read
            strays = [tensor for tensor in strays if tensor.dim() or any(tensor is one for one in written)]
        if strays and "device" not in kwargs:
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but {name} got cuda:0 and cpu"
            )
        if name in PRODUCTS and not (args[0].is_floating_point() or args[0].is_complex()):
            raise RuntimeError(f'"{name}_cuda" not implemented for {args[0].dtype}')
        return self.wait() if name in READS_RESULT and kwargs.get("output_size") is None else None

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        from_gpu = any(tensor.is_cuda for tensor in tensors_in((args, kwargs)))
        to_gpu = kwargs["device"].type == "cuda" if kwargs.get("device") else from_gpu
        if not (from_gpu or to_gpu):
            return operation(*args, **kwargs)
        self.check(operation, args, kwargs, to_gpu)
        on_host = {"device": torch.device("cpu")} if "device" in kwargs else {}
        is_view = operation.is_view or torch.Tag.inplace_view in operation.tags
        if recording := self.graph is not None and not is_view:
            self.overwritten += [
                (frozen(old), old.host.clone()) for old in changed_by(operation, args, kwargs)
            ]
        host_args, host_kwargs = mapped(
            lambda tensor: getattr(tensor, "host", tensor), (args, kwargs | on_host)
        )
        result = operation(*host_args, **host_kwargs)
        if recording:
            operands = mapped(frozen, (args, kwargs | on_host))
            self.graph.kernels.append((operation, *operands, [part.detach() for part in tensors_in(result)]))
        if result is None or not to_gpu:
            return result
        if operation is torch.ops.aten.copy_.default:
            return args[0]
        result = mapped(GpuTensor, result)
        is_new = not (is_view or operation._schema.is_mutable)
        return result if is_new else return_and_correct_aliasing(operation, args, kwargs, result)

    @contextmanager
    def capture(self, graph, stream):
        """A real capture runs nothing, so whatever this one writes or draws is undone."""
        self.graph = graph
        try:
            with torch.random.fork_rng(devices=[]):
                yield
        finally:
            self.graph = None
            while self.overwritten:
                torch.Tensor.copy_(*self.overwritten.pop())

    def set_generator_state(self, state, device=None):
        self.generator_state = torch.as_tensor(state)


class Guard(torch._C._acc.DeviceGuard):
    def type_(self):
        return torch._C._autograd.DeviceType.CUDA


def claim_cuda():
    """Gives torch's C++ what autograd asks of CUDA. It points into the result, which must stay alive."""
    c10, aten = (ctypes.CDLL(f"{torch.__path__[0]}/lib/lib{name}.so") for name in ("c10", "torch_cpu"))
    guard = Guard()
    torch._C._acc.register_python_privateuseone_device_guard(guard)  # the only slot open to Python
    guards = (ctypes.c_void_p * (SPARE_DEVICE + 1)).in_dll(c10, "_ZN3c104impl26device_guard_impl_registryE")
    guards[CUDA] = guards[SPARE_DEVICE]

    get_hooks = aten["_ZN2at6detail12getCUDAHooksEv"]
    get_hooks.restype = ctypes.POINTER(ctypes.c_void_p)
    hooks, Table = get_hooks(), ctypes.c_void_p * 80
    methods, agree = Table(*Table.from_address(hooks[0])), ctypes.CFUNCTYPE(ctypes.c_bool)(lambda: True)
    methods[IS_BUILT] = methods[HAS_PRIMARY_CONTEXT] = ctypes.cast(agree, ctypes.c_void_p)
    hooks[0] = ctypes.addressof(methods)
    return guard, methods, agree


KEPT_ALIVE = claim_cuda()


@contextmanager
def simulated_gpu():
    torch._C._set_only_lift_cpu_tensors(True)  # torch.tensor(..., device="cuda") then copies in plain sight
    torch.__future__.set_overwrite_module_params_on_conversion(True)
    card = Card()
    constants = {
        "is_available": True,
        "is_bf16_supported": True,
        "device_count": 1,
        "current_device": 0,
        "get_device_name": "simulated",
        "get_device_capability": (9, 0),
        "get_arch_list": ["sm_90"],
        "stream": nullcontext(),
        **dict.fromkeys(["_lazy_init", "manual_seed_all", "Stream", "current_stream"], mock.Mock()),
    }
    functions = {name: lambda *_, value=value, **__: value for name, value in constants.items()}
    with (
        mock.patch.multiple(
            torch.cuda,
            **functions,
            CUDAGraph=Graph,
            graph=card.capture,
            synchronize=lambda device=None: card.wait(),
            is_current_stream_capturing=lambda: card.graph is not None,
            default_generators=[mock.Mock()],
            get_rng_state=lambda device=None: card.generator_state,
            set_rng_state=card.set_generator_state,
            manual_seed=card.set_generator_state,
        ),
        torch.autograd.set_multithreading_enabled(False),
        torch.backends.cudnn.flags(enabled=False),  # its operations have no CPU kernel
        card,
    ):
        yield
