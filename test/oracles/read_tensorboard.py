"""Prints, as JSON, what TensorBoard's own readers find in the folder named on the command line."""

import io
import json
import sys
from pathlib import Path

from google.protobuf import text_format
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.projector import ProjectorConfig
from tensorboard.plugins.projector.projector_plugin import _read_tensor_tsv_file

folder = Path(sys.argv[1])
# With purging off, a step that was written twice shows twice.
events = EventAccumulator(str(folder), {"scalars": 0, "images": 0, "histograms": 0}, purge_orphaned_data=False).Reload()
tags = events.Tags()


def pixels(event):
    image = Image.open(io.BytesIO(event.encoded_image_string)).convert("RGBA")
    return {"size": image.size, "rgba": list(image.tobytes())}


def histogram(event):
    value = event.histogram_value
    return {"min": value.min, "max": value.max, "num": value.num, "sum": value.sum, "counted": sum(value.bucket)}


def embedding(entry):
    labels = (folder / entry.metadata_path).read_text("utf-8").splitlines() if entry.metadata_path else None
    return {"points": _read_tensor_tsv_file(str(folder / entry.tensor_path)).tolist(), "labels": labels}


index = folder / "projector_config.pbtxt"
projector = text_format.Parse(index.read_text("utf-8") if index.exists() else "", ProjectorConfig())
found = {
    "scalars": {tag: [[e.step, str(e.value)] for e in events.Scalars(tag)] for tag in tags["scalars"]},
    "images": {tag: [pixels(e) for e in events.Images(tag)] for tag in tags["images"]},
    "histograms": {tag: [histogram(e) for e in events.Histograms(tag)] for tag in tags["histograms"]},
    "texts": {
        tag: [e.tensor_proto.string_val[0].decode() for e in events.Tensors(tag)]
        for tag in tags["tensors"]
        if events.SummaryMetadata(tag).plugin_data.plugin_name == "text"
    },
    "embeddings": {entry.tensor_name: embedding(entry) for entry in projector.embeddings},
}
print(json.dumps(found))
