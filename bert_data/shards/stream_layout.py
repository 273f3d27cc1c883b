"""The features of a stream's rows, which are those that shards of the same recipe would have."""

from bert_data.sampling.recipe import OBJECTIVES
from bert_data.sampling.stream.rows import PhaseRows
from bert_data.shards.layout import Layout


def layout_of_phase(phase: PhaseRows) -> Layout:
    """The layout of a phase's rows. Only pairs have a label, and no row has `token_boundary`."""
    instances, masks = phase.settings.instances, phase.settings.masks
    objective = OBJECTIVES[instances.objective]
    return Layout(
        instances.max_seq_length,
        masks.prediction_cap(instances.max_seq_length),
        has_label=objective.label_names is not None,
        is_packed=instances.pack,
        may_have_pairs=objective.max_segments > 1,
    )
