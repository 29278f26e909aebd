"""Classes for Ray Data's `map_batches`. They need pyarrow and NumPy, and do not import Ray.

documents.map_batches(
    Extract,
    fn_constructor_args=("HuggingFaceTB/SmolVLM-256M-Instruct", Receipt),
    fn_constructor_kwargs={"path_column": "source"},
    batch_format="pyarrow",
    compute=ray.data.ActorPoolStrategy(size=8),
    num_cpus=1,
)
"""

from ._extract import Extract
from ._generate import Generate

__all__ = ["Extract", "Generate"]
