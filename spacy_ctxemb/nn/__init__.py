"""The networks in plain torch, with no knowledge of spaCy.

They are grouped as the layers are: `embed` makes vectors, `encode` puts them into context, and
`heads` predicts from them. A batch is not padded; see `predict.packing` for its form.
"""

from ..io.extras import import_extra

import_extra("torch", "train")
