import { Button } from "@radix-ui/themes";
import { History } from "lucide-react";
import { toast } from "sonner";
import { answer, api, named } from "../api/client";
import { kinds, report, useAction, useLive } from "../api/live";
import { count, when } from "../ui/format";
import { Empty, Pending } from "../ui/parts";

async function rewind(name: string, checkpoint: string) {
  const params = { path: { name, checkpoint } };
  const { changed, undo } = await answer(
    api.POST("/api/checkpoints/{name}/{checkpoint}/restore", { params, body: {} }),
  );
  const action = { label: "Undo", onClick: () => void rewind(name, undo.id).catch(report) };
  toast(`Rewound ${count(changed, "file")}`, { action, duration: 10_000 });
}

/** Those of a minion's directory, or of a workspace. */
export function Checkpoints({ of: name }: { of: string }) {
  const checkpoints = useLive(
    ["checkpoints", name],
    () => answer(api.GET("/api/checkpoints/{name}", named(name))),
    kinds("checkpoint."),
  );
  const rewinding = useAction((checkpoint: string) => rewind(name, checkpoint));
  if (!checkpoints.data) return <Pending query={checkpoints} />;
  if (!checkpoints.data.length) {
    return (
      <Empty icon={History} title="No checkpoints yet">
        The files are saved before a minion's first turn, and after every turn that changes them.
      </Empty>
    );
  }
  return (
    <div className="scrolls">
      <div className="column">
        <ol className="rows" aria-label="Checkpoints">
          {checkpoints.data.toReversed().map(({ id, title, created }) => (
            <li key={id} className="row">
              <span className="muted mono">{id}</span>
              <span className="grows clip">{title}</span>
              <time className="muted wide-only">{when(created)}</time>
              <Button
                size="1"
                variant="soft"
                color="gray"
                aria-label={`Rewind to ${id}`}
                disabled={rewinding.isPending}
                onClick={() => rewinding.mutate(id)}
              >
                Rewind
              </Button>
            </li>
          ))}
        </ol>
        <p className="note">A rewind saves the present files first, so it can be undone.</p>
      </div>
    </div>
  );
}
