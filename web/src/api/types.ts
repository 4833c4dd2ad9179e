import type { components } from "./schema";

/** A reply has every field, also those that have a default. */
export type Whole<T> = T extends Blob
  ? T
  : T extends (infer Item)[]
    ? Whole<Item>[]
    : T extends object
      ? { [K in keyof T]-?: Whole<T[K]> }
      : T;

export type Schema<Name extends keyof components["schemas"]> = Whole<components["schemas"][Name]>;

export type LogEvent = Omit<Schema<"Event">, "data"> & { data: Record<string, unknown> };
export type Project = Schema<"Project">;
export type Minion = Schema<"MinionStatus">;
export type Approval = Schema<"Approval">;
export type Workspace = Schema<"FlaggedWorkspace">;
export type Terminal = Schema<"Terminal">;
export type Comm = Schema<"Comm">;
