import createClient from "openapi-fetch";
import { sentence } from "../ui/format";
import { host } from "./host";
import type { paths } from "./schema";
import type { Whole } from "./types";

export const api = createClient<paths>({ baseUrl: "http://daemon", fetch: (request) => host.request(request) });

/** The daemon's own error: what happened, and what to do next. */
export class Refusal extends Error {
  constructor(
    message: string,
    readonly hint: string,
    readonly status = 0,
  ) {
    super(message);
  }
}

export function explain(error: Error): { message: string; hint: string } {
  return { message: sentence(error.message), hint: error instanceof Refusal ? error.hint : "" };
}

/** A request's result, or its Refusal. */
export async function answer<T>(asked: Promise<{ data?: T; error?: unknown; response: Response }>): Promise<Whole<T>> {
  const { data, error, response } = await asked;
  if (response.ok) return data as Whole<T>;
  const { error: message, hint } = Object(error) as { error?: string; hint?: string };
  throw new Refusal(message ?? `the daemon answered with HTTP ${response.status}`, hint ?? "", response.status);
}

/** The parameters of a route that names one thing. An id needs no project. */
export function named(name: string) {
  return { params: { path: { name } } };
}

export async function deliverable(client: typeof api, id: string, filename: string) {
  const params = { path: { id, filename } };
  // The client gives no content at all for an empty file.
  return (
    (await answer(client.GET("/api/execution-deliverable/{id}/{filename}", { params, parseAs: "blob" }))) ?? new Blob()
  );
}
