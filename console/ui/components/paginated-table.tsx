import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import type { ListResponse } from "../../api/types.js";
import { toQueryString } from "../lib/api.js";
import { useData } from "../lib/hooks.js";
import { Await } from "./loading-states.js";

const INITIAL_ROW_COUNT = 50;
const MAX_ROW_COUNT = 3200;

interface Props<Row> {
  path: string;
  filters?: Record<string, string | undefined>;
  columns: string[];
  empty: VNode;
  getRowKey: (row: Row) => string;
  children: (row: Row) => ComponentChildren;
}

/** A table for a list endpoint. "Show more" doubles the `limit` parameter. */
export function PaginatedTable<Row>({ path, filters, columns, empty, getRowKey, children }: Props<Row>): VNode {
  const [limit, setLimit] = useState(INITIAL_ROW_COUNT);
  const loadState = useData<ListResponse<Row>>(path + toQueryString({ ...filters, limit }), {
    cacheKey: path + toQueryString({ ...filters }),
  });
  return (
    <Await {...loadState}>
      {({ items, more }) =>
        items.length === 0 ? (
          empty
        ) : (
          <>
            <table>
              <thead>
                <tr>
                  {columns.map((column) => (
                    <th key={column}>{column}</th>
                  ))}
                </tr>
              </thead>
              <tbody>
                {items.map((row) => (
                  <tr key={getRowKey(row)}>{children(row)}</tr>
                ))}
              </tbody>
            </table>
            {more && limit < MAX_ROW_COUNT && (
              <button type="button" class="show-more" onClick={() => setLimit(limit * 2)}>
                Show more
              </button>
            )}
          </>
        )
      }
    </Await>
  );
}
