"""A build system for edge models.

The public interface is the commands and the file formats. No module of this package is public.
"""

import os

# Set before any tool is imported, and inherited by every process that a build starts.
os.environ.update(
    ORT_DISABLE_TELEMETRY="1",
    OPENVINO_TELEMETRY_OPTOUT="1",
    NNCF_CI="1",
    HF_HUB_DISABLE_TELEMETRY="1",
)
