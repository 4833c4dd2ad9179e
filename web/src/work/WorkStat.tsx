import { useQuery } from "@tanstack/react-query";
import { answer, api, named } from "../api/client";
import { queries } from "../api/live";
import type { LogEvent, Minion, Workspace } from "../api/types";
import { Diffstat } from "../ui/parts";
import { useSeen } from "../ui/seen";

// Nothing watches a workspace that only the user edits.
const TRUSTED_MS = 30_000;

export function changesFiles({ kind, subject }: LogEvent, ids: (string | undefined)[]) {
  const worker = kind === "turn.ended" && queries.getQueryData<Minion[]>(["minions"])?.find(({ id }) => id === subject);
  const theirs = worker
    ? ids.includes(worker.workspace ?? worker.id)
    : kind.startsWith("workspace.") && ids.includes(subject ?? "");
  return theirs || kind === "landing.ended" || kind === "checkpoint.restored";
}

/** Each diff scans a tree, so they are read one by one, and only for the rows on screen. */
let line: Promise<unknown> = Promise.resolve();

export function WorkStat({ workspace: { id } }: { workspace: Workspace }) {
  const [ref, seen] = useSeen();
  const { data } = useQuery({
    queryKey: ["diffstat", id],
    queryFn({ signal }) {
      const read = line.then(async () => {
        signal.throwIfAborted();
        const { added, deleted, files } = await answer(api.GET("/api/reviews/{name}", named(id)));
        return { added, deleted, changed: files.length > 0 };
      });
      line = read.catch(() => undefined);
      return read;
    },
    enabled: seen,
    staleTime: TRUSTED_MS,
    meta: { concern: (event: LogEvent) => changesFiles(event, [id]) },
  });
  return <span ref={ref}>{data?.changed ? <Diffstat added={data.added} removed={data.deleted} /> : "\u00a0"}</span>;
}
