// Response bodies that only the HTTP API has. All others are types of protocol/ and client/.
import type { User } from "../../protocol/content.js";
import type { ApprovalErrorCode, PerdureErrorCode } from "../../protocol/errors.js";

export interface ConsoleStatus {
  user: User;
  /** Whether `user` may start and control runs, batches and schedules, and decide where permissions.ts requires it. */
  operator: boolean;
  /** The number of workers that polled recently. */
  workers: number;
}

export interface ListResponse<Item> {
  items: Item[];
  /** Whether the `limit` parameter truncated `items`. */
  more: boolean;
}

export type HttpErrorCode = PerdureErrorCode | ApprovalErrorCode | "unauthenticated" | "too_large" | "internal";

export interface ErrorResponse {
  error: { code: HttpErrorCode; message: string };
}
