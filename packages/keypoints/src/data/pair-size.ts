import { z } from "treadle";

/** The side that a dataset brings its images to. It is even, as a Bayer mosaic needs. */
export const sizeSchema = z.int().min(16).max(4096).multipleOf(2, "expected an even number").default(480);
