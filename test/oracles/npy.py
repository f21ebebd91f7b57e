"""Writes npy.json: small arrays as NumPy saves them, with their values."""
import base64, io, json, pathlib
import numpy as np

grid = np.arange(24).reshape(2, 3, 4) - 5
writable = {name: grid.astype(name) for name in "float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 bool".split()}
writable |= {"large int64": np.array([2**40, -1]), "scalar": np.float32(2.5), "empty": np.zeros((0, 3), "float32")}
readable = {
    "float16": np.array([0.1, -65504, 1e-7], "float16"),
    "big-endian": grid.astype(">f8"),
    "Fortran order": np.asfortranarray(grid.astype("int32")),
}
cases = []
for name, array in (writable | readable).items():
    file = io.BytesIO()
    np.save(file, array)
    cases.append({"name": name, "file": base64.b64encode(file.getvalue()).decode(), "shape": array.shape,
                  "values": array.astype("float64").ravel().tolist(), "writable": name in writable})
pathlib.Path(__file__).with_suffix(".json").write_text(json.dumps(cases, separators=(",", ":")) + "\n")
