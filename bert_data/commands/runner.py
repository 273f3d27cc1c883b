"""The runner, which does the locking, the resuming and the manifest for commands that write."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from bert_data.commands.arguments import Arguments
from bert_data.commands.other_release import finished_by_another_release
from bert_data.engine.job import Job, open_job
from bert_data.engine.manifest import Manifest, Results, RunSpec
from bert_data.engine.output_folder import OutputFolder, State
from bert_data.engine.tasks import Progress


class Command[SpecType: RunSpec, ResultsType: Results](ABC):
    """A command that writes an output folder.

    Making one finds its inputs and sets `spec`, but reads no text. `write` then does the work.
    """

    manifest_name: ClassVar[str]
    spec_type: type[SpecType]
    results_type: type[ResultsType]

    spec: SpecType
    other_inputs: Sequence[str] = ()  # the paths that it reads, besides those in its spec

    @abstractmethod
    def __init__(self, arguments: Arguments) -> None: ...

    @abstractmethod
    def write(
        self, job: Job, output: OutputFolder[SpecType, ResultsType]
    ) -> Manifest[SpecType, ResultsType]:
        """Do the tasks that have no receipt yet, and end with `publish`."""

    @classmethod
    def place_of_manifest(cls, output: str) -> tuple[str, str]:
        """The folder and the name of the manifest for an output."""
        return output, cls.manifest_name

    @classmethod
    def run(cls, arguments: Arguments, progress: Progress | None) -> dict[str, Any]:
        """Run the command, unless its output is finished. Returns the manifest."""
        folder, manifest_name = cls.place_of_manifest(arguments.output)
        if manifest := finished_by_another_release(
            arguments, folder, manifest_name, cls.spec_type, cls.results_type
        ):
            return manifest.to_dict()

        command, run = cls(arguments), arguments.run
        output = OutputFolder(
            folder,
            manifest_name,
            command.spec,
            cls.results_type,
            run.overwrite,
            command.other_inputs,
        )
        with open_job(output, run, progress) as job:
            if output.state is State.FINISHED:
                return output.earlier_manifest().to_dict()
            return command.write(job, output).to_dict()
