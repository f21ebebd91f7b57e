import type { z } from "treadle";

type JsonSchema = z.core.JSONSchema.JSONSchema;

/** One option of a registry's entry. */
export interface OptionInfo {
  name: string;
  type: string;
  required: boolean;
  default?: unknown;
  description?: string;
}

/** The options that `schema` takes, as a user writes them. */
export async function describeOptions(schema: z.ZodType): Promise<OptionInfo[]> {
  const { z } = await import("treadle/core");
  const root = z.toJSONSchema(schema, {
    io: "input",
    unrepresentable: "any",
    override({ jsonSchema }) {
      // JSON would turn it into null.
      if (jsonSchema.enum) jsonSchema.enum = jsonSchema.enum.map((value) => (value === Infinity ? "Infinity" : value));
    },
  });
  const alternatives = root.anyOf ?? root.oneOf;
  const options = new Map<string, OptionInfo>();
  for (const { properties = {}, required = [] } of alternatives ?? root.allOf ?? [root]) {
    for (const [name, value] of Object.entries(properties)) {
      const option = typeof value === "boolean" ? {} : value;
      options.set(name, {
        name,
        type: typeName(option),
        required: !alternatives && required.includes(name),
        default: option.default,
        description: option.description,
      });
    }
  }
  return [...options.values()];
}

function typeName(schema: JsonSchema | boolean | undefined): string {
  if (typeof schema !== "object") return "any";
  const values = schema.enum ?? (schema.const === undefined ? undefined : [schema.const]);
  if (values)
    return values
      .map((value) => (typeof value === "string" && value !== "Infinity" ? `"${value}"` : String(value)))
      .join(" | ");
  const alternatives = schema.anyOf ?? schema.oneOf;
  if (alternatives) return [...new Set(alternatives.map(typeName))].join(" | ");
  if (schema.prefixItems) return `[${schema.prefixItems.map(typeName).join(", ")}]`;
  if (schema.type === "array") {
    const item = typeName(schema.items as JsonSchema | undefined);
    return item.includes(" | ") ? `(${item})[]` : `${item}[]`;
  }
  if (schema.properties) return `{ ${Object.keys(schema.properties).join(", ")} }`;
  return [schema.type ?? "any"].flat().join(" | ");
}
