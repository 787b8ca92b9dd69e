// The MCP client rejects a whole response for one invalid tool or content block, so responses are repaired before it reads them.
import { isSpecType, type JSONRPCMessage, type Tool } from "@modelcontextprotocol/client";
import { isObject } from "../../protocol/content.js";

/** Changes a `tools/list` or `tools/call` response in place. */
export function repairResponse(message: JSONRPCMessage): void {
  if (!("result" in message) || !isObject(message.result)) return;
  const result: Record<string, unknown> = message.result;
  // Go and Java servers send null for an empty list and for an absent field.
  for (const key of ["tools", "content"]) if (result[key] === null) result[key] = [];
  for (const key of ["nextCursor", "isError", "structuredContent"]) if (result[key] === null) delete result[key];
  if (Array.isArray(result.tools)) result.tools = result.tools.flatMap(repairTool);
  if (Array.isArray(result.content)) result.content = result.content.map(repairContentBlock);
}

/**
 * Omits `outputSchema`, because the client discards a result that does not match it, although the tool has run. Sets
 * `_meta.isUnusable` if the input is not an object, which MCP and providers require.
 */
function repairTool(listed: unknown): Tool[] {
  if (!isObject(listed) || typeof listed.name !== "string") return [];
  const { name, description, annotations } = listed;
  const { readOnlyHint, idempotentHint } = isObject(annotations) ? annotations : {};
  const { type = "object", ...schema } = isObject(listed.inputSchema) ? listed.inputSchema : {};
  // PHP and Go encode an empty map or list as [] and null.
  if (Object.keys(schema.properties ?? {}).length === 0 && "properties" in schema) schema.properties = {};
  if (!Array.isArray(schema.required)) delete schema.required;
  const tool = {
    name,
    description: typeof description === "string" ? description : undefined,
    inputSchema: { type: "object", ...schema },
    annotations: { readOnlyHint: readOnlyHint === true, idempotentHint: idempotentHint === true },
  };
  return [type].flat().includes("object") && isSpecType.Tool(tool)
    ? [tool as Tool]
    : [{ name, inputSchema: { type: "object" }, _meta: { isUnusable: true } }];
}

function repairContentBlock(block: unknown): unknown {
  if (isSpecType.ContentBlock(block)) return block;
  if (isObject(block) && typeof block.text === "string") return { type: "text", text: block.text };
  return { type: "text", text: JSON.stringify(block) };
}
