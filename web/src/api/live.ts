/** Queries that the event log keeps fresh, so that nothing polls. */

import { type Query, QueryClient, useMutation, useQuery } from "@tanstack/react-query";
import { useEffect, useRef } from "react";
import { explain } from "./client";
import { host } from "./host";
import type { LogEvent } from "./types";

type Concern = (event: LogEvent) => boolean;

const BREATH_MS = 30;

export function report(error: Error) {
  const { message, hint } = explain(error);
  host.notify("error", message, hint);
}

export const queries = new QueryClient({
  defaultOptions: {
    queries: { retry: false, staleTime: Infinity, networkMode: "always" },
    mutations: { networkMode: "always" },
  },
});

/** Events of these kinds, or of these families of kinds if they end in a dot. */
export function kinds(...names: string[]): Concern {
  return ({ kind }) => names.some((name) => (name.endsWith(".") ? kind.startsWith(name) : kind === name));
}

export function useLive<T>(key: unknown[], read: () => Promise<T>, concern: Concern, enabled = true) {
  return useQuery({ queryKey: key, queryFn: read, meta: { concern }, enabled });
}

/** Something that the user does. Its failure is announced, unless the caller shows it `inline` and is still there. */
export function useAction<Result, Given = void>(act: (given: Given) => Promise<Result>, inline = false) {
  const isShown = useRef(inline);
  useEffect(() => {
    isShown.current = inline;
    return () => void (isShown.current = false);
  }, [inline]);
  return useMutation({ mutationFn: act, onError: (error) => void (isShown.current || report(error)) });
}

const again = new Map<Query, boolean>();

/** A burst of events costs one request at a time, and the last request starts after the last event. */
async function refresh(query: Query) {
  const busy = again.has(query);
  again.set(query, true);
  if (busy) return;
  if (query.state.fetchStatus === "fetching") await query.promise?.catch(() => undefined);
  while (again.get(query)) {
    again.set(query, false);
    await queries.invalidateQueries({ queryKey: query.queryKey, exact: true });
    await new Promise((resolve) => setTimeout(resolve, BREATH_MS));
  }
  again.delete(query);
}

export function keepFresh() {
  const all = () => queries.getQueryCache().getAll();
  host.listen({
    events(events) {
      for (const query of all()) {
        const concern = query.meta?.concern as Concern | undefined;
        if (concern && events.some(concern)) void refresh(query);
      }
    },
    connection(up) {
      if (up) all().forEach((query) => void refresh(query));
    },
  });
}
