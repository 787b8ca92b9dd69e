// Checked by the compiler only: a schema that differs from its type in any way must not compile.
import { z } from "zod";
import { exactSchema } from "../../console/api/exact-schema.js";
import type { Json } from "../../protocol/content.js";

interface Order {
  status: "open" | "paid";
  note?: string;
  metadata: Json;
  lines: { sku: string; gift?: true }[];
}

const line = z.object({ sku: z.string(), gift: z.literal(true).optional() });
const order = z.object({
  status: z.enum(["open", "paid"]),
  note: z.string().optional(),
  metadata: z.unknown(),
  lines: z.array(line),
});
const checkSchema = exactSchema<Order>();

checkSchema(order);
// @ts-expect-error A required field is missing.
checkSchema(order.omit({ status: true }));
// @ts-expect-error An optional field is missing.
checkSchema(order.omit({ note: true }));
// @ts-expect-error An optional field is extra.
checkSchema(order.extend({ coupon: z.string().optional() }));
// @ts-expect-error A nested optional field is missing.
checkSchema(order.extend({ lines: z.array(line.omit({ gift: true })) }));
// @ts-expect-error A nested optional field is extra.
checkSchema(order.extend({ lines: z.array(line.extend({ size: z.int().optional() })) }));
// @ts-expect-error An optional field is required.
checkSchema(order.required({ note: true }));
// @ts-expect-error A required field is optional.
checkSchema(order.partial({ metadata: true }));
// @ts-expect-error An enum value is missing.
checkSchema(order.extend({ status: z.enum(["open"]) }));
// @ts-expect-error An enum is widened to a string.
checkSchema(order.extend({ status: z.string() }));
// @ts-expect-error A field is widened to any value.
checkSchema(order.extend({ lines: z.unknown() }));
