"""Writes images.json: resizing by PyTorch, blurs by SciPy and hue shifts by colorsys."""
import colorsys, json, pathlib
import numpy as np, scipy.ndimage, torch

image = np.random.default_rng(0).random((7, 9, 3)).round(3)
flat = lambda array: np.asarray(array, dtype=float).round(6).ravel().tolist()
resized = []
for method, antialias in [("bilinear", True), ("bilinear", False), ("bicubic", True), ("bicubic", False), ("nearest", False)]:
    for height, width in [(3, 4), (10, 5)]:
        mode = "nearest-exact" if method == "nearest" else method
        out = torch.nn.functional.interpolate(torch.tensor(image).permute(2, 0, 1)[None], (height, width), mode=mode, antialias=antialias)
        resized.append({"options": dict(method=method, antialias=antialias, height=height, width=width), "data": flat(out[0].permute(1, 2, 0))})
modes = dict(symmetric="reflect", reflect="mirror", clamp="nearest", constant="constant")
blurred = {ours: flat(scipy.ndimage.gaussian_filter(image, (2, 1, 0), mode=theirs)) for ours, theirs in modes.items()}
kernel = [[1, 2, 0], [0, -1, 3], [0.5, 0, 0]]
convolved = flat(scipy.ndimage.correlate(image, np.array(kernel)[..., None], mode="mirror"))
hsv = [colorsys.rgb_to_hsv(*pixel) for pixel in image.reshape(-1, 3)]
hue = flat([colorsys.hsv_to_rgb((h - 0.2) % 1, s, v) for h, s, v in hsv])
result = dict(image=flat(image), resized=resized, blurred=blurred, kernel=kernel, convolved=convolved, hue=hue)
pathlib.Path(__file__).with_suffix(".json").write_text(json.dumps(result, separators=(",", ":")) + "\n")
