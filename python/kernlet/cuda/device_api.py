"""Finding, choosing and describing devices."""

from typing import Any, SupportsInt

from kernlet import _core
from kernlet.cuda.cudadrv import devices
from kernlet.cuda.cudadrv.context import Device, get_device
from kernlet.cuda.cudadrv.driver import driver

implementation = "Kernlet"  # `numba -s` prints it.


def cuda_error() -> str | None:
    """Why ``is_available`` is false, or None."""
    return driver.initialization_error


def is_supported_version() -> bool:
    """Whether the driver runs CUDA 12 or 13. The CPU device needs no driver."""
    return get_current_device().kind == "cpu" or driver.get_version()[0] in (12, 13)


def list_devices() -> devices.DeviceList:
    """The same as ``gpus``."""
    return devices.gpus


def get_current_device() -> Device:
    """The current device of this thread."""
    return get_device(_core.current_device())


def select_device(device_id: SupportsInt) -> Device:
    """Makes a device the current device of this thread, and returns it."""
    device = devices.gpus[device_id]
    _core.select_device(device.id)
    return device


def close() -> None:
    """Deselects this thread's device. In the main thread it also resets all devices, which invalidates their arrays."""
    devices.reset()


def defer_cleanup() -> Any:
    """A ``with`` block in which the current device's freed memory is not returned to the driver."""
    return devices.get_context().defer_cleanup()


def is_float16_supported() -> bool:
    """Whether kernels can use float16: always."""
    return True


def is_bfloat16_supported() -> bool:
    """Whether the current device has bfloat16 arithmetic."""
    return get_current_device().supports_bfloat16


def is_fp8_supported() -> bool:
    """Whether kernels can use fp8_e4m3 and fp8_e5m2: always. A device's `supports_fp8` is true if it has instructions
    for them.
    """
    return True


def is_cuda_array(obj: object) -> bool:
    """Whether the object has ``__cuda_array_interface__``."""
    return hasattr(obj, "__cuda_array_interface__")


def detect() -> bool:
    """Prints a summary of the devices, and returns whether Kernlet can use any."""
    print(f"Found {len(devices.gpus)} CUDA devices")
    supported_count = 0
    for device in devices.gpus:
        supported = device.compute_capability >= (7, 0)
        supported_count += supported
        print(f"id {device.id} {device.name:>20} {'[SUPPORTED]' if supported else '[NOT SUPPORTED: CC < 7.0]':>40}")
        properties = {
            "Compute Capability": ".".join(map(str, device.compute_capability)),
            "PCI Device ID": device.PCI_DEVICE_ID,
            "PCI Bus ID": device.PCI_BUS_ID,
            "UUID": device.uuid,
            "Watchdog": "Enabled" if device.KERNEL_EXEC_TIMEOUT else "Disabled",
            "FP32/FP64 Performance Ratio": device.SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO,
        }
        for name, value in properties.items():
            print(f"{name:>40}: {value}")
    print(f"Summary:\n\t{supported_count}/{len(devices.gpus)} devices are supported")
    return supported_count > 0
