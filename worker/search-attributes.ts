// Registers Perdure's search attributes, by API or by `temporal` command line.
import type { OperatorService } from "@temporalio/client";
import { searchAttributes } from "../protocol/stored-names.js";

export const allSearchAttributes = Object.values(searchAttributes);

const CLI_TYPE_NAMES = { KEYWORD: "Keyword", BOOL: "Bool" };

/** Flags for `temporal server start-dev`. */
export const searchAttributeFlags: string[] = allSearchAttributes.flatMap(({ name, type }) => [
  "--search-attribute",
  `${name}=${CLI_TYPE_NAMES[type]}`,
]);

export function formatRegistrationCommand(namespace: string): string {
  const flags = allSearchAttributes.map(({ name, type }) => `--name ${name} --type ${CLI_TYPE_NAMES[type]}`);
  return `temporal operator search-attribute create --namespace ${namespace} ${flags.join(" ")}`;
}

export async function addSearchAttributes(
  operatorService: OperatorService,
  namespace: string,
  attributes = allSearchAttributes,
): Promise<void> {
  // Imported lazily, because this file loads before the embedded server is spawned and would delay it.
  const { IndexedValueType } = (await import("@temporalio/proto")).default.temporal.api.enums.v1;
  const types = attributes.map(({ name, type }) => [name, IndexedValueType[`INDEXED_VALUE_TYPE_${type}`]] as const);
  await operatorService.addSearchAttributes({ namespace, searchAttributes: Object.fromEntries(types) });
}
