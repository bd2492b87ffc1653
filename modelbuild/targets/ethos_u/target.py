"""A wholly integer .tflite file, compiled by Vela for an Ethos-U. Only what Vela is given can be run here."""

from typing import Annotated, Literal, Self

from pydantic import ByteSize, Field, model_validator

from modelbuild.api.feed import Feed
from modelbuild.api.options import TIMEOUT, Seconds
from modelbuild.api.step import Output, Step
from modelbuild.api.target import Artifact, Needs, Target, Upstream
from modelbuild.check.int8.quality import MinSnr
from modelbuild.targets.ethos_u import vela
from modelbuild.targets.ethos_u.model import VelaModel

WITH_FLASH = {
    "U55": "Ethos_U55_High_End_Embedded",
    "U65": "Ethos_U65_Embedded",
    "U85": "Ethos_U85_SYS_Flash_High",
}
"""The default system: SRAM and flash, at 500 MHz. Vela's own default may assume DRAM."""


class EthosUTarget(Target):
    """NAME.vela.tflite, for TFLite Micro on a Cortex-M with an Ethos-U. INT8: it needs `calibration`."""

    accelerator: Literal[
        "ethos-u55-32",
        "ethos-u55-64",
        "ethos-u55-128",
        "ethos-u55-256",
        "ethos-u65-256",
        "ethos-u65-512",
        "ethos-u85-128",
        "ethos-u85-256",
        "ethos-u85-512",
        "ethos-u85-1024",
        "ethos-u85-2048",
    ] = "ethos-u55-128"
    """The NPU and its number of MACs. A file runs only on the one that it was compiled for."""
    sram: Annotated[ByteSize, Field(gt=0)] | None = None
    """The SRAM that the network may take, such as 2MiB. The build fails if it cannot be made to fit."""
    system_config: (
        Literal[
            "Ethos_U55_Deep_Embedded",
            "Ethos_U55_High_End_Embedded",
            "Ethos_U65_Embedded",
            "Ethos_U65_Mid_End",
            "Ethos_U65_High_End",
            "Ethos_U65_Client_Server",
            "Ethos_U85_SYS_Flash_Low",
            "Ethos_U85_SYS_Flash_High",
            "Ethos_U85_SYS_DRAM_Low",
            "Ethos_U85_SYS_DRAM_Mid",
            "Ethos_U85_SYS_DRAM_High",
        ]
        | None
    ) = None
    """The clocks and memories, from Arm's vela.ini. By default SRAM and flash, at 500 MHz."""
    memory_mode: Literal["Shared_Sram", "Sram_Only", "Dedicated_Sram"] = "Shared_Sram"
    """Where weights and tensors are kept, from Arm's vela.ini. It must match the firmware's driver."""
    min_snr: MinSnr = None
    """The build fails if an output's signal-to-noise ratio is below this many dB (default 15)."""
    timeout: Seconds = TIMEOUT
    """The seconds after which Vela is stopped."""

    formats = (VelaModel,)
    natural_feed = Feed(color="RGB", layout="NHWC", dtype="uint8")
    snippet = """\
# TFLite Micro, built with the Ethos-U driver. In C++, call AddEthosU() on the operator resolver.
from tflite_micro.python.tflite_micro import runtime

interpreter = runtime.Interpreter.from_file({file!r})
for index, value in enumerate(inputs.values()):
    interpreter.set_input(value, index)
interpreter.invoke()
outputs = [interpreter.get_output(0)]  # and so on; x is (output - zero_point) * scale"""

    @property
    def _family(self) -> str:
        return self.accelerator.split("-")[1].upper()

    @property
    def _system(self) -> str:
        return self.system_config or WITH_FLASH[self._family]

    @model_validator(mode="after")
    def _is_one_system(self) -> Self:
        if self._family not in self._system:
            raise ValueError(f"the system {self._system} is not one for {self.accelerator}")
        if self.memory_mode == "Dedicated_Sram" and ("Embedded" in self._system or "Flash" in self._system):
            raise ValueError("Dedicated_Sram keeps tensors in DRAM: give a `system_config` that has some")
        return self

    def needs(self) -> Needs:
        return Needs(
            static=True, start_from={"tflite": {"io": "int8", "for_npu": True, **self.plain("min_snr")}}
        )

    def artifact(self, upstream: Upstream) -> Artifact:
        return Artifact(VelaModel, vela.MODEL, "int8", stand_in=upstream.started["tflite"])

    def steps(self, upstream: Upstream) -> list[Step]:
        given = upstream.started["tflite"]
        options = self.plain("accelerator", "sram", "memory_mode", "timeout")
        step = Step(
            "ethos_u",
            vela.run,
            ("targets", "ethos_u"),
            options=options | {"system_config": self._system, "file": given.file},
            inputs={"int8": Output(str(given.step))},
            tools=("ai-edge-litert", "flatbuffers"),
            toolchains=("vela",),
            publish=("*",),
        )
        return [step]
