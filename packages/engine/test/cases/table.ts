import { tf } from "treadle";

/** Each is a name, a function, and the shapes of its inputs. */
export const cases = [];
export const add = (name, f, ...shapes) => cases.push([name, f, shapes]);
export const ints = (values, shape?) => tf.tensor(values, shape, "int32");
export const show = (...values) => values.map((value) => JSON.stringify(value)).join(" ");
