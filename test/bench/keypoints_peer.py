"""Mutual matches of OpenCV's SIFT and ORB. Arguments: the number of keypoints, then grey PNG files, two for each pair.

Prints JSON: for each pair, method and blur, the matches as [x0, y0, x1, y1] and the keypoints found in each image.
"""

import json
import sys

import cv2

cv2.setNumThreads(1)
count, paths = int(sys.argv[1]), sys.argv[2:]
# Low thresholds, so that the strongest `count` are always there to take.
METHODS = {
    "SIFT": (cv2.SIFT_create(count, contrastThreshold=0), cv2.NORM_L2),
    "ORB": (cv2.ORB_create(count, fastThreshold=2), cv2.NORM_HAMMING),
}


def features(method, image):
    points = sorted(method.detect(image), key=lambda point: -point.response)[:count]
    return method.compute(image, points)


results = []
for pair, files in enumerate(zip(paths[::2], paths[1::2])):
    for blur in (0, 0.7, 1, 1.5, 2):
        images = [cv2.imread(file, cv2.IMREAD_GRAYSCALE) for file in files]
        images = [cv2.GaussianBlur(image, (0, 0), blur) if blur else image for image in images]
        for name, (method, norm) in METHODS.items():
            (points0, descriptors0), (points1, descriptors1) = (features(method, image) for image in images)
            found = cv2.BFMatcher(norm, crossCheck=True).match(descriptors0, descriptors1)
            matches = [[*points0[match.queryIdx].pt, *points1[match.trainIdx].pt] for match in found]
            results.append({"pair": pair, "method": name, "blur": blur, "matches": matches, "keypoints": [len(points0), len(points1)]})
json.dump(results, sys.stdout)
