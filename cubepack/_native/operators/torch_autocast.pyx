"""What the dispatcher calls first under `torch.autocast`, for an operator that was given a policy."""

cimport cython

POLICIES = ("lower", "f32", "widest")


@cython.final
cdef class Autocast:
    """Casts the arguments in `places`, which maps their names to their positions, and calls the operator again."""

    cdef object torch, overload, keys
    cdef str policy, device_type
    cdef dict places

    def __init__(self, torch, overload, str policy not None, dict places not None, str device_type not None, keys):
        self.torch, self.overload, self.policy, self.places = torch, overload, policy, places
        self.device_type, self.keys = device_type, keys

    def __call__(self, /, *args, **kwargs):
        torch, given = self.torch, {**dict(enumerate(args)), **kwargs}
        floating = {}
        for name, at in self.places.items():
            key = at if at < len(args) else name
            if given.get(key) is not None and given[key].is_floating_point():
                floating[key] = given[key]
        dtype = self.dtype_for({tensor.dtype for tensor in floating.values()})
        with torch._C._ExcludeDispatchKeyGuard(self.keys):
            for key, tensor in floating.items():
                if tensor.dtype is not torch.float64:  # torch never narrows it either
                    given[key] = tensor.to(dtype)
            return self.overload(*[given.pop(at) for at in range(len(args))], **given)

    cdef dtype_for(self, set dtypes):
        if self.policy == "lower":
            return self.torch.get_autocast_dtype(self.device_type)
        if self.policy == "widest" and len(dtypes) == 1:
            return dtypes.pop()
        return self.torch.float64 if self.policy == "widest" and self.torch.float64 in dtypes else self.torch.float32
